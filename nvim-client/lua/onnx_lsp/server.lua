--- Reaching the server, and saying how to install it.
local M = {}

local NAME = "onnx_lsp"
local START_MILLISECONDS = 60000
local REQUEST_FAILED = -32803

function M.notify(message, level)
  vim.notify("onnx-lsp: " .. message, level or vim.log.levels.ERROR)
end

function M.root_of(buffer)
  return vim.fs.root(buffer, { "onnx-lsp.toml", "pyproject.toml", ".git" })
end

function M.config_for(buffer)
  local config = vim.deepcopy(vim.lsp.config[NAME])
  config.root_dir = type(config.root_dir) == "string" and config.root_dir or M.root_of(buffer)
  return config
end

function M.is_enabled()
  -- The first releases of 0.11 have no way to ask.
  return not vim.lsp.is_enabled or vim.lsp.is_enabled(NAME)
end

function M.is_installed()
  local command = vim.lsp.config[NAME].cmd
  return type(command) == "function" or vim.fn.executable(command[1]) == 1
end

--- The server is not on PyPI. It is in the repository that this plugin is a folder of.
--- The extra `runtime` is left out, since it would overwrite the files of onnxruntime-gpu.
function M.how_to_install()
  local plugin = vim.fn.fnamemodify(assert(vim.uv.fs_realpath(debug.getinfo(1, "S").source:sub(2))), ":h:h:h")
  local repository = vim.fs.dirname(plugin)
  local folder = vim.uv.fs_stat(repository .. "/onnx_lsp") and repository or "PATH/TO/onnx-lsp"
  return ("`%s` was not found. With Python 3.11 or later, run: python -m pip install %s"):format(
    vim.lsp.config[NAME].cmd[1],
    vim.fn.shellescape(folder)
  )
end

local has_mentioned = false

--- Neovim only logs that a server is missing.
function M.mention_if_missing()
  if not has_mentioned and not M.is_installed() then
    has_mentioned = true
    vim.schedule(function()
      M.notify(M.how_to_install(), vim.log.levels.WARN)
    end)
  end
end

--- A running client for the buffer, started if need be and not yet attached. Raises an error if there is none.
---@return vim.lsp.Client
function M.client_for(buffer)
  local client = vim.lsp.get_clients({ name = NAME, bufnr = buffer })[1]
  if client and not client:is_stopped() then
    return client
  end
  if not M.is_installed() then
    error(M.how_to_install(), 0)
  end
  client = vim.lsp.get_client_by_id(vim.lsp.start(M.config_for(buffer), { bufnr = buffer, attach = false }) or -1)
  vim.wait(START_MILLISECONDS, function()
    return not client or client.initialized or client:is_stopped()
  end, 10)
  if not (client and client.initialized) then
    error("the server did not start; see :checkhealth onnx_lsp", 0)
  end
  return client
end

--- Calls `use` with the result, or shows the error.
function M.request(buffer, method, params, use)
  local client = M.client_for(buffer)
  vim.lsp.buf_attach_client(buffer, client.id)
  params = vim.tbl_extend("keep", params, { textDocument = { uri = vim.uri_from_bufnr(buffer) } })
  client:request(method, params, function(failure, result)
    if failure then
      M.notify(failure.message)
    elseif use and vim.api.nvim_buf_is_loaded(buffer) then
      use(result, client)
    end
  end, buffer)
end

--- Neovim's own menu of code actions would put an error code before the reason for a refusal.
---@param client vim.lsp.Client
function M.explain_refused_actions(client)
  local request = client.request
  function client.request(self, method, params, handler, ...)
    local function handle(failure, ...)
      if failure and failure.code == REQUEST_FAILED then
        return M.notify(failure.message)
      end
      return handler(failure, ...)
    end
    return request(self, method, params, method == "codeAction/resolve" and handler and handle or handler, ...)
  end
end

function M.command(buffer, name, argument)
  argument = vim.tbl_extend("keep", argument or {}, { uri = vim.uri_from_bufnr(buffer) })
  return { command = "onnx-lsp." .. name, arguments = { argument } }
end

function M.execute(buffer, name, argument, use)
  M.request(buffer, "workspace/executeCommand", M.command(buffer, name, argument), use)
end

--- The result, for work that Neovim must wait for, such as reading a file. CTRL-C gives up.
function M.wait_for(buffer, method, params)
  local answer, cause = M.client_for(buffer):request_sync(method, params, 2 ^ 31 - 1, buffer)
  if not answer or answer.err then
    error(answer and answer.err.message or cause or "the server has stopped", 0)
  end
  return answer.result
end

--- Whether an edit is for an earlier text. Neovim's own check passes an edit for a buffer's first version.
function M.is_stale(edit)
  return vim.iter(edit.documentChanges or {}):any(function(change)
    local document = change.textDocument
    local version = document and document.version
    return type(version) == "number" and version ~= vim.lsp.util.buf_versions[vim.uri_to_bufnr(document.uri)]
  end)
end

--- The same function, with an error as a message in place of a traceback.
function M.guarded(action)
  return function(...)
    local succeeded, failure = pcall(action, ...)
    if not succeeded then
      vim.schedule(function()
        M.notify(tostring(failure))
      end)
    end
  end
end

--- Defines a command that needs a model. `action` takes the buffer and the command's details.
function M.define_command(name, description, action, options)
  local function run(details)
    if vim.bo.filetype ~= "onnxtxt" or vim.bo.buftype == "nofile" then
      error("open an ONNX model first", 0)
    end
    action(vim.api.nvim_get_current_buf(), details)
  end
  vim.api.nvim_create_user_command(name, M.guarded(run), vim.tbl_extend("force", { desc = description }, options or {}))
end

--- The lines that a command was given, or else the cursor.
function M.range_of(buffer, command)
  local encoding = M.client_for(buffer).offset_encoding
  if command.range == 0 then
    return vim.lsp.util.make_range_params(0, encoding).range
  end
  local width = vim.str_utfindex(vim.fn.getline(command.line2), encoding)
  return { start = { line = command.line1 - 1, character = 0 }, ["end"] = { line = command.line2 - 1, character = width } }
end

return M
