-- Runs one test's Lua, with these helpers in scope.

local PATIENCE_MILLISECONDS = 90000
local helpers = setmetatable({ messages = {} }, { __index = _G })

function vim.notify(message)
  table.insert(helpers.messages, message)
end

vim.lsp.handlers["window/showMessage"] = function(_, params)
  vim.notify(params.message)
end

-- Some builds lack the Markdown parser that colours a hover.
vim.treesitter.start = function() end

function helpers.text(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer or 0, 0, -1, false), "\n")
end

function helpers.wait(found)
  local result
  vim.wait(PATIENCE_MILLISECONDS, function()
    result = found()
    return result and true or false
  end, 20)
  return result or error(("timed out in\n%s\nwith %s"):format(helpers.text(), vim.inspect(helpers.messages)), 2)
end

function helpers.equal(actual, expected)
  if not vim.deep_equal(actual, expected) then
    error(("expected %s, not %s"):format(vim.inspect(expected), vim.inspect(actual)), 2)
  end
end

local function holds(text, part)
  return text:find(part, 1, true) and text
end

function helpers.wait_for_text(part, buffer)
  return helpers.wait(function()
    return holds(helpers.text(buffer), part)
  end)
end

function helpers.wait_for_message(part)
  return helpers.wait(function()
    return holds(table.concat(helpers.messages, "\n"), part)
  end)
end

--- Each as "LINE code".
function helpers.wait_for_errors(expected)
  helpers.wait(function()
    local errors = vim.tbl_map(function(found)
      return ("%d %s"):format(found.lnum + 1, found.code)
    end, vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR }))
    return vim.deep_equal(errors, expected)
  end)
end

function helpers.attached()
  return helpers.wait(function()
    return vim.lsp.get_clients({ name = "onnx_lsp", bufnr = 0 })[1]
  end)
end

function helpers.open(name)
  vim.cmd.edit(name)
  return helpers.attached()
end

function helpers.go_to(part)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. part, "cW") > 0, part)
end

function helpers.type_keys(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), "tx", false)
end

function helpers.hover()
  helpers.type_keys("K")
  return helpers.text(vim.api.nvim_win_get_buf(helpers.wait(function()
    return vim.b.lsp_floating_preview
  end)))
end

vim.lsp.config("onnx_lsp", { cmd = vim.json.decode(arg[2]) })
vim.lsp.enable("onnx_lsp")
setfenv(assert(loadfile(arg[1])), helpers)()
helpers.equal(vim.v.errmsg, "")
