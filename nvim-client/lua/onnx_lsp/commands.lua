--- What the `:Onnx…` commands do. Each takes the buffer and the command's details.
local diff = require("onnx_lsp.diff")
local server = require("onnx_lsp.server")

local M = {}

local function path_in(command)
  return command.args ~= "" and vim.fs.abspath(vim.fs.normalize(command.fargs[1], { expand_env = false })) or nil
end

local function apply(buffer, action)
  if not action.data then
    return server.client_for(buffer):exec_cmd(action.command, { bufnr = buffer })
  end
  server.request(buffer, "codeAction/resolve", action, function(resolved, client)
    if server.is_stale(resolved.edit) then
      return server.notify("the text changed meanwhile, so nothing was done; try again")
    end
    vim.lsp.util.apply_workspace_edit(resolved.edit, client.offset_encoding)
    for _, change in ipairs(resolved.edit.documentChanges or {}) do
      if change.kind == "create" and vim.startswith(change.uri, "file:") then
        vim.api.nvim_buf_call(vim.uri_to_bufnr(change.uri), function()
          vim.cmd("silent write!") -- the edit has only just created the file, empty
        end)
      end
    end
    if resolved.command then
      client:exec_cmd(resolved.command, { bufnr = buffer })
    end
  end)
end

local function extract(buffer, command, kind)
  local range = server.range_of(buffer, command)
  local params = { range = range, context = { diagnostics = {}, only = { kind } } }
  server.request(buffer, "textDocument/codeAction", params, function(actions)
    if not actions or #actions == 0 then
      return server.notify("select the nodes to extract, or put the cursor on one")
    elseif #actions == 1 then
      return apply(buffer, actions[1])
    end
    local function title_of(action)
      return action.title
    end
    vim.ui.select(actions, { prompt = "Extract", format_item = title_of }, function(action)
      if action then
        apply(buffer, action)
      end
    end)
  end)
end

function M.extract_model(buffer, command)
  extract(buffer, command, "refactor.extract.model")
end

function M.extract_function(buffer, command)
  extract(buffer, command, "refactor.extract.function")
end

function M.compare(buffer, command)
  local reference = path_in(command)
  local function open()
    diff.open(buffer)
  end
  if command.bang then
    server.execute(buffer, "setReference", { path = "" })
  elseif not reference then
    open()
  elseif reference:find("%.py:[^/]+$") then
    server.execute(buffer, "setReference", { path = reference }, function()
      server.execute(buffer, "exportReference", {}, open)
    end)
  else
    server.execute(buffer, "setReference", { path = reference }, open)
  end
end

function M.graph(buffer, command)
  server.execute(buffer, "showGraph", { position = server.range_of(buffer, command).start, weights = command.bang })
end

function M.graph_step(buffer)
  server.execute(buffer, "showChange")
end

function M.graph_compare(buffer, command)
  local function open()
    server.execute(buffer, "compareGraphs")
  end
  if command.args == "" then
    return open()
  end
  server.execute(buffer, "setReference", { path = path_in(command) }, open)
end

local function describe(dimension)
  local size = type(dimension.value) == "number" and (" = %d"):format(dimension.value) or ": any size"
  local conditions = #dimension.conditions > 0 and ("  (%s)"):format(table.concat(dimension.conditions, ", ")) or ""
  local origin = type(dimension.origin) == "string" and ", from " .. dimension.origin or ""
  return dimension.name .. size .. origin .. conditions
end

local function sizes_in(command)
  local sizes = {}
  for _, word in ipairs(command.fargs) do
    local name, size = word:match("^(.+)=(%d*)$")
    if not name then
      error(("expected NAME=SIZE, not `%s`"):format(word), 0)
    end
    sizes[name] = tonumber(size) or vim.NIL
  end
  return sizes
end

function M.fix_dimensions(buffer, command)
  server.execute(buffer, "edit", { step = "dim", value = sizes_in(command) })
end

function M.change(buffer, command)
  require("onnx_lsp.steps").run(buffer, command)
end

function M.choose_targets(buffer, command)
  server.execute(buffer, "chooseTargets", { targets = (command.bang or command.args ~= "") and command.fargs or nil })
end

function M.choose_verdict(buffer)
  require("onnx_lsp.verdicts").choose(buffer)
end

--- For the code actions that search for the selected nodes.
function M.list_occurrences(command, context)
  server.execute(context.bufnr, "findSelection", command.arguments[1], function(locations, client)
    if locations and #locations > 0 then
      local items = vim.lsp.util.locations_to_items(locations, client.offset_encoding)
      vim.fn.setqflist({}, " ", { title = command.title, items = items })
      vim.cmd("botright copen")
    end
  end)
end

function M.bind(buffer, command)
  local changes = sizes_in(command)
  server.request(buffer, "onnx/dimensions", {}, function(dimensions)
    if not command.bang and #(dimensions or {}) == 0 then
      return server.notify("the model's inputs have no named dimensions")
    elseif not command.bang and not next(changes) then
      return vim.notify(table.concat(vim.tbl_map(describe, dimensions), "\n"))
    end
    local dims = {}
    for _, dimension in ipairs(dimensions or {}) do
      if command.bang then
        dims[dimension.name] = vim.NIL
      elseif type(dimension.value) == "number" and type(dimension.origin) ~= "string" then
        dims[dimension.name] = dimension.value
      end
    end
    server.execute(buffer, "bindDimensions", { dims = vim.tbl_extend("force", dims, changes) })
  end)
end

function M.complete_dimension(typed)
  local params = { textDocument = { uri = vim.uri_from_bufnr(0) } }
  local client = vim.lsp.get_clients({ name = "onnx_lsp", bufnr = 0 })[1]
  local answer = client and client:request_sync("onnx/dimensions", params, 2000, 0)
  local words = vim.tbl_map(function(dimension)
    return vim.fn.escape(dimension.name, " \\") .. "="
  end, answer and answer.result or {})
  return vim.tbl_filter(function(word)
    return vim.startswith(word, typed)
  end, words)
end

--- The path of a file to write. Only `!` replaces one.
local function target_in(command)
  local path = path_in(command)
  if path and not command.bang and vim.uv.fs_stat(path) then
    error(path .. " exists; add ! to replace it", 0)
  end
  return path
end

function M.save(buffer, command)
  server.execute(buffer, "saveAs", { target = target_in(command) })
end

function M.edit(buffer, command)
  server.execute(buffer, "editAsText", { target = target_in(command), position = server.range_of(buffer, command).start })
end

function M.run(buffer, command)
  server.execute(buffer, "run", { sample = path_in(command), force = command.bang })
end

function M.reduce(buffer, command)
  server.execute(buffer, "reduce", { sample = path_in(command) })
end

function M.run_on(buffer, command)
  server.execute(buffer, "run", { runtime = command.fargs[1] or true })
end

--- Empties the quickfix list of a buffer's last comparison of numbers, wherever it is among the lists.
function M.clear_suspects(buffer)
  if vim.api.nvim_buf_is_valid(buffer) and vim.b[buffer].onnx_suspects then
    vim.fn.setqflist({}, "r", { id = vim.b[buffer].onnx_suspects, items = {} })
    vim.b[buffer].onnx_suspects = nil
  end
end

local function list_suspects(buffer, report)
  M.clear_suspects(buffer)
  local items = vim.tbl_map(function(suspect)
    local node = suspect.reference_node ~= "" and suspect.reference_node or suspect.reference_value
    local text = ("%3.0f%% of the error: %s %s"):format(100 * suspect.share, suspect.operator, node)
    return { bufnr = buffer, lnum = suspect.line, text = text }
  end, report and report.suspects or {})
  if #items > 0 then
    vim.fn.setqflist({}, " ", { title = "Suspects", items = items })
    vim.b[buffer].onnx_suspects = vim.fn.getqflist({ id = 0 }).id
    vim.cmd("botright copen | wincmd p")
  end
end

function M.compare_numbers(buffer, command)
  local function compare(reference)
    server.execute(buffer, "compareNumbers", { reference = reference, force = command.bang }, function(report)
      list_suspects(buffer, report)
    end)
  end
  if command.args ~= "" then
    return compare(path_in(command))
  end
  server.request(buffer, "onnx/reference", {}, function(known)
    if known then
      return compare(nil)
    end
    vim.ui.input({ prompt = "Reference: ", completion = "file" }, function(typed)
      if typed and typed ~= "" then
        compare(path_in({ args = typed, fargs = { typed } }))
      end
    end)
  end)
end

function M.toggle_names(buffer)
  require("onnx_lsp.binary").toggle_names(buffer)
end

function M.open_source(buffer)
  local position = vim.lsp.util.make_position_params(0, server.client_for(buffer).offset_encoding).position
  server.execute(buffer, "openSource", { position = position })
end

function M.stop(buffer)
  server.execute(buffer, "stopRun")
end

function M.save_sample(buffer, command)
  server.execute(buffer, "saveSample", { path = target_in(command) })
end

function M.export_reference(buffer)
  server.execute(buffer, "exportReference")
end

return M
