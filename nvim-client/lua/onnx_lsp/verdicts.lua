--- The verdicts on a model, in the bar above its window.
local server = require("onnx_lsp.server")

local M = {}

local BAR = "%{get(b:, 'onnx_verdicts', '')}"

local function describe(verdict)
  return (verdict.isGood == true and "✓ " or verdict.isGood == false and "✗ " or "") .. verdict.command.title
end

--- A bar of the user's own is left alone.
function M.place_bar(buffer)
  for _, window in ipairs(vim.g.onnx_lsp_winbar ~= false and vim.fn.win_findbuf(buffer) or {}) do
    if vim.list_contains({ "", BAR }, vim.wo[window].winbar) then
      vim.wo[window][0].winbar = (vim.b[buffer].onnx_verdicts or "") == "" and "" or BAR
    end
  end
end

--- Nothing keeps a verdict true once the server has left the buffer.
function M.clear(buffer)
  vim.b[buffer].onnx_verdicts = ""
  M.place_bar(buffer)
end

--- The handler of `onnx/verdictsChanged`.
function M.refresh(_, params, context)
  local buffer, client = vim.uri_to_bufnr(params.uri), assert(vim.lsp.get_client_by_id(context.client_id))
  client:request("onnx/verdicts", { textDocument = params }, function(_, verdicts)
    if verdicts and vim.api.nvim_buf_is_loaded(buffer) then
      vim.b[buffer].onnx_verdicts = table.concat(vim.tbl_map(describe, verdicts), "   ")
      M.place_bar(buffer)
    end
  end, buffer)
end

--- Takes the action that follows from one of them.
function M.choose(buffer)
  server.request(buffer, "onnx/verdicts", {}, function(verdicts, client)
    if #(verdicts or {}) == 0 then
      return server.notify("there is no verdict yet; see :OnnxRun, :OnnxCompare and :OnnxTargets", vim.log.levels.INFO)
    end
    vim.ui.select(verdicts, { prompt = "Verdicts", format_item = describe }, function(verdict)
      if verdict then
        client:exec_cmd(verdict.command, { bufnr = buffer })
      end
    end)
  end)
end

return M
