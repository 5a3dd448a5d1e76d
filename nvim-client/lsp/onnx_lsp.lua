local hosts = require("onnx_lsp.hosts")
local server = require("onnx_lsp.server")

---@type vim.lsp.Config
return {
  cmd = { "onnx-lsp", "server" },
  filetypes = { "onnxtxt", unpack(hosts.filetypes) },
  root_dir = function(buffer, attach)
    if vim.bo[buffer].filetype == "onnxtxt" or hosts.may_hold_models(buffer) then
      attach(server.root_of(buffer))
    end
  end,
  -- Neovim has no notion of a trusted workspace, so a reference's Python runs only on a command.
  init_options = { trusted = false },
  commands = { ["onnx-lsp.findSelection"] = require("onnx_lsp.commands").list_occurrences },
  on_init = hosts.leave_whole_files_alone,
}
