--- A command for each step that the server has, such as :OnnxSimplify.
local server = require("onnx_lsp.server")

local M = {}

local FLAGS = { "--sample", "--min-snr", "--min-cosine", "--max-error", "--no-verify", "--force", "-o" }
local known = {}

--- Runs a step, or with none, those that the words name. The server asks for what is left open.
function M.run(buffer, command, step)
  local range, folder = server.range_of(buffer, command), vim.fn.getcwd()
  server.execute(buffer, "edit", { step = step, words = command.fargs, range = range, folder = folder, replace = command.bang })
end

--- Completes a flag, or one of the model's own names for the last step on the line.
function M.complete(step, typed, line)
  local words = vim.list_extend({}, FLAGS)
  for _, each in ipairs(known) do
    vim.list_extend(words, vim.tbl_map(function(name)
      return "--" .. name
    end, { each.name, unpack(each.options) }))
  end
  step = line:match(".*%s%-%-?([%w-]+)%s") or step
  if step == "o" or step == "output-file" or step == "sample" then
    return vim.fn.getcompletion(typed, "file")
  end
  local client = vim.lsp.get_clients({ name = "onnx_lsp", bufnr = 0 })[1]
  if client and step and not vim.startswith(typed, "-") then
    local params = { textDocument = { uri = vim.uri_from_bufnr(0) }, step = step }
    local answer = client:request_sync("onnx/stepChoices", params, 2000, 0)
    words = vim.tbl_map(function(choice)
      return vim.fn.escape(choice.label, " \\")
    end, answer and answer.result or {})
  end
  return vim.tbl_filter(function(word)
    return word:find(typed, 1, true) ~= nil
  end, words)
end

--- `float16-nodes` becomes :OnnxFloat16Nodes.
function M.define_commands(client)
  client:request("onnx/steps", vim.empty_dict(), function(_, steps)
    known = steps or {}
    for _, step in ipairs(known) do
      local name = "Onnx" .. ("-" .. step.name):gsub("%-(%w)", string.upper)
      server.define_command(name, step.title, function(buffer, command)
        M.run(buffer, command, step.name)
      end, M.options_for(step.name))
    end
  end)
end

function M.options_for(step)
  local function complete(typed, line)
    return M.complete(step, typed, line)
  end
  return { nargs = "*", range = true, bang = true, complete = complete }
end

return M
