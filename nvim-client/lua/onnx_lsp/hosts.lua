--- Languages whose strings and fences may hold ONNX text.
local server = require("onnx_lsp.server")

local M = { filetypes = { "python", "c", "cpp", "markdown" } }

-- These only decide whether to attach. The server finds the text itself.
local SIGNS = {
  "parse_model",
  "parse_graph",
  "parse_function",
  "parse_node",
  "from_onnx_text",
  "ir_version%s*:",
  "opset_import%s*:",
  'R"ONNX%(',
  "[`~][`~][`~][ \t{.]*[oO][nN][nN][xX]",
}
local WHOLE_FILE = { "[fF]ormatting", "semanticTokens", "foldingRange", "selectionRange", "documentSymbol" }

local function has_any(text, patterns)
  return vim.iter(patterns):any(function(pattern)
    return text:find(pattern) ~= nil
  end)
end

function M.is_host(buffer)
  return vim.list_contains(M.filetypes, vim.bo[buffer].filetype)
end

function M.may_hold_models(buffer)
  if vim.tbl_get(vim.lsp.config.onnx_lsp, "settings", "onnx-lsp", "embedded") == false then
    return false
  end
  return has_any(table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), "\n"), SIGNS)
end

--- In a host language, formatting and the like stay with that language's own server, or with Neovim.
---@param client vim.lsp.Client
function M.leave_whole_files_alone(client)
  local supports_method = client.supports_method
  function client.supports_method(self, method, buffer)
    if type(self) == "table" and has_any(method, WHOLE_FILE) and M.is_host(type(buffer) == "number" and buffer or 0) then
      return false
    end
    return supports_method(self, method, buffer)
  end
end

--- For ONNX text that was typed after the file was opened.
function M.attach_if_needed(buffer)
  if #vim.lsp.get_clients({ name = "onnx_lsp", bufnr = buffer }) > 0 or not server.is_enabled() then
    return
  end
  if M.may_hold_models(buffer) and server.is_installed() then
    vim.lsp.start(server.config_for(buffer), { bufnr = buffer })
  end
end

return M
