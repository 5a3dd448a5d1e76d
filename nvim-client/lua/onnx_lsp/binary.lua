--- A binary `.onnx` as text. Text never lands in a file of that name.
local server = require("onnx_lsp.server")

local M = {}

function M.read(buffer, path)
  local options = vim.bo[buffer]
  -- First, so that a buffer that could not be filled cannot be written either.
  options.buftype, options.swapfile, options.modifiable, options.readonly = "nowrite", false, false, true
  options.modeline, options.undolevels, options.filetype = false, -1, "onnxtxt"
  local text = server.wait_for(buffer, "onnx/modelText", { uri = vim.uri_from_fname(path) }).text
  options.modifiable, options.readonly = true, false
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(text:gsub("\n$", ""), "\n"))
  options.modifiable, options.modified, options.readonly = false, false, true
  vim.lsp.buf_attach_client(buffer, server.client_for(buffer).id)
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
