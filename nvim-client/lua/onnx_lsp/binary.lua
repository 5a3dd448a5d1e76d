--- A binary `.onnx` as text. Text never lands in a file of that name.
local server = require("onnx_lsp.server")

local M = {}

local function fill(buffer, text)
  local options = vim.bo[buffer]
  options.modifiable, options.readonly = true, false
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(text:gsub("\n$", ""), "\n"))
  options.modifiable, options.modified, options.readonly = false, false, true
end

local function as_comment(cause)
  return "# " .. tostring(cause):gsub("%s+", " ")
end

local function method_for(buffer)
  return vim.b[buffer].onnx_real_names and "onnx/modelText" or "onnx/readingText"
end

function M.read(buffer, path)
  local options = vim.bo[buffer]
  -- First, so that a buffer that could not be filled cannot be written either.
  options.buftype, options.swapfile, options.modifiable, options.readonly = "nowrite", false, false, true
  options.modeline, options.undolevels, options.filetype = false, -1, "onnxtxt"
  local client = server.client_for(buffer)
  local succeeded, answer = pcall(server.wait_for, buffer, method_for(buffer), { uri = vim.uri_from_fname(path) })
  fill(buffer, succeeded and answer.text or as_comment(answer))
  vim.lsp.buf_attach_client(buffer, client.id)
  if not succeeded then
    error(answer, 0)
  end
end

--- The handler of `onnx/modelChanged`.
function M.reload(_, params, context)
  local buffer = vim.uri_to_bufnr(params.uri)
  local client = assert(vim.lsp.get_client_by_id(context.client_id))
  client:request(method_for(buffer), { uri = params.uri }, function(failure, answer)
    if vim.api.nvim_buf_is_loaded(buffer) then
      fill(buffer, failure and as_comment(failure.message) or answer.text)
    end
  end, buffer)
end

--- Between the text for reading and the lossless one. The cursor stays on its word.
function M.toggle_names(buffer)
  if not vim.api.nvim_buf_get_name(buffer):match("%.onnx$") then
    error("this text has the real names already", 0)
  end
  local encoding, uri = server.client_for(buffer).offset_encoding, vim.uri_from_bufnr(buffer)
  local position = server.wait_for(buffer, "onnx/counterpart", vim.lsp.util.make_position_params(0, encoding))
  vim.b[buffer].onnx_real_names = not vim.b[buffer].onnx_real_names
  fill(buffer, server.wait_for(buffer, method_for(buffer), { uri = uri }).text)
  if position then
    vim.lsp.util.show_document({ uri = uri, range = { start = position, ["end"] = position } }, encoding)
  end
end

--- `:write other.onnx` saves the model in the binary format.
function M.write(buffer, path)
  if vim.bo[buffer].filetype ~= "onnxtxt" then
    error("only an ONNX model can be written to " .. path, 0)
  end
  if vim.fs.normalize(path) == vim.fs.normalize(vim.api.nvim_buf_get_name(buffer)) then
    error("this is a view of a binary model; :OnnxEdit makes an editable copy", 0)
  end
  vim.lsp.buf_attach_client(buffer, server.client_for(buffer).id)
  server.wait_for(buffer, "workspace/executeCommand", server.command(buffer, "saveAs", { target = path }))
end

return M
