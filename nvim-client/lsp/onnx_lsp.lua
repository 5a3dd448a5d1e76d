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
  -- Neovim has no notion of a trusted workspace, so a command asks before it runs Python or leaves the project.
  init_options = { trusted = false, readingText = true, dialogs = true },
  commands = { ["onnx-lsp.findSelection"] = require("onnx_lsp.commands").list_occurrences },
  -- So that the server hears of a key at once, and ties its edits to a version.
  flags = { debounce_text_changes = 0 },
  capabilities = { workspace = { workspaceEdit = { documentChanges = true } } },
  handlers = {
    ["onnx/ask"] = require("onnx_lsp.questions").answer,
    ["onnx/showDiff"] = require("onnx_lsp.diff").after_step,
    ["onnx/verdictsChanged"] = require("onnx_lsp.verdicts").refresh,
    ["onnx/modelChanged"] = require("onnx_lsp.binary").reload,
    ["onnx/resultsOutdated"] = function(_, params)
      require("onnx_lsp.commands").clear_suspects(vim.uri_to_bufnr(params.uri))
    end,
    ["workspace/applyEdit"] = function(failure, params, context)
      if server.is_stale(params.edit) then
        return { applied = false, failureReason = "the text changed meanwhile" }
      end
      return vim.lsp.handlers["workspace/applyEdit"](failure, params, context)
    end,
  },
  on_init = function(client)
    require("onnx_lsp.steps").define_commands(client)
    hosts.leave_whole_files_alone(client)
    server.explain_refused_actions(client)
  end,
}
