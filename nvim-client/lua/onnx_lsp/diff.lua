--- A diff beside the model: with its reference, renamed and reordered to match, or with what it was before a step.
local server = require("onnx_lsp.server")

local M = {}

local REFRESH_MILLISECONDS = 500

local function fill(buffer, text)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(text:gsub("\r?\n$", ""), "\r?\n"))
  vim.bo[buffer].modifiable = false
end

local function follow(model, reference, client)
  local timer = assert(vim.uv.new_timer())
  local function refresh()
    local params = { textDocument = { uri = vim.uri_from_bufnr(model) } }
    -- Half-typed text cannot be aligned, and then the last alignment stays.
    client:request("onnx/alignedReference", params, function(_, aligned)
      if aligned and vim.api.nvim_buf_is_valid(reference) then
        fill(reference, aligned.text)
      end
    end, model)
  end
  local group = vim.api.nvim_create_augroup("onnx_lsp.diff." .. model, {})
  -- New diagnostics also follow a change of the reference, or of the file behind a view.
  vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave", "DiagnosticChanged" }, {
    group = group,
    buffer = model,
    callback = function()
      timer:start(REFRESH_MILLISECONDS, 0, vim.schedule_wrap(refresh))
    end,
  })
  vim.api.nvim_create_autocmd("BufWipeout", {
    group = group,
    buffer = reference,
    callback = function()
      timer:close()
      vim.api.nvim_del_augroup_by_id(group)
    end,
  })
end

local shown -- the buffer on the left of the latest diff

local function show_beside(model, name, text)
  if shown and vim.api.nvim_buf_is_valid(shown) then
    vim.api.nvim_buf_delete(shown, { force = true })
  end
  local window = vim.fn.win_findbuf(model)[1]
  if not window then
    return nil
  end
  shown = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(shown, name)
  vim.bo[shown].bufhidden, vim.bo[shown].modeline, vim.bo[shown].filetype = "wipe", false, "onnxtxt"
  fill(shown, text)
  for _, each in ipairs({ vim.api.nvim_open_win(shown, false, { split = "left", win = window }), window }) do
    vim.api.nvim_win_call(each, vim.cmd.diffthis)
  end
  return shown
end

--- The handler of `onnx/showDiff`. Opening a binary model waits for the server, which a handler must not.
function M.after_step(_, params)
  vim.schedule(server.guarded(function()
    local model = vim.uri_to_bufnr(params.uri)
    vim.cmd("checktime " .. model) -- the step may have replaced the file of an open buffer
    if vim.fn.bufwinid(model) < 0 then
      vim.bo[model].buflisted = true
      vim.cmd("diffoff! | hide buffer " .. model)
    end
    show_beside(model, ("onnx-before://%d/%s (before)"):format(model, params.name), params.before)
  end))
  vim.schedule(function()
    server.notify(params.message .. " :OnnxGraphStep shows it in the graph.", params.type == vim.lsp.protocol.MessageType.Info and vim.log.levels.INFO or vim.log.levels.WARN)
  end)
end

function M.open(model)
  server.request(model, "onnx/alignedReference", {}, function(aligned, client)
    if not aligned then
      return server.notify("this model has no reference; name one, as in :OnnxCompare other.onnx")
    end
    local name = ("onnx-reference://%d/%s (aligned)"):format(model, vim.fs.basename(vim.uri_to_fname(aligned.reference)))
    local reference = show_beside(model, name, aligned.text)
    if not reference then
      return
    end
    server.execute(model, "compare")
    follow(model, reference, client)
  end)
end

return M
