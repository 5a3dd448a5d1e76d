local server = require("onnx_lsp.server")

local M = {}

local function check_program(command)
  if not server.is_installed() then
    return vim.health.error("The server is missing", server.how_to_install())
  elseif type(command) == "function" then
    return vim.health.info("`cmd` is a function, so the server's version is not checked")
  end
  local words_before_server = vim.fn.index(command, "server")
  local program = vim.list_slice(command, 1, words_before_server > 0 and words_before_server or #command)
  local result = vim.system(vim.list_extend(program, { "--version" }), { text = true }):wait(30000)
  if result.code == 0 then
    vim.health.ok(("%s (%s)"):format(vim.trim(result.stdout), vim.fn.exepath(command[1])))
  else
    vim.health.error(("`%s` failed: %s"):format(table.concat(program, " "), vim.trim(result.stderr or "")))
  end
end

function M.check()
  vim.health.start("onnx-lsp")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("Neovim 0.11 or later is needed")
  end
  check_program(vim.lsp.config.onnx_lsp.cmd)
  if server.is_enabled() then
    vim.health.ok("The server is enabled")
  else
    vim.health.warn("The server is not enabled", 'Add vim.lsp.enable("onnx_lsp") to your configuration')
  end
  for _, client in ipairs(vim.lsp.get_clients({ name = "onnx_lsp" })) do
    vim.health.info(("Running in %s"):format(client.root_dir or "single-file mode"))
  end
  vim.health.info("The log is " .. vim.lsp.log.get_filename())
end

return M
