--- The reference beside the model, renamed and reordered to match it.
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
  vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave" }, {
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

function M.open(model)
  server.request(model, "onnx/alignedReference", {}, function(aligned, client)
    if not aligned then
      return server.notify("this model has no reference; name one, as in :OnnxCompare other.onnx")
    end
    local window, earlier = vim.fn.win_findbuf(model)[1], vim.b[model].onnx_aligned_reference
    if not window then
      return
    end
    if earlier and vim.api.nvim_buf_is_valid(earlier) then
      vim.api.nvim_buf_delete(earlier, { force = true })
    end
    local reference = vim.api.nvim_create_buf(false, true)
    vim.b[model].onnx_aligned_reference = reference
    vim.api.nvim_buf_set_name(reference, ("onnx-reference://%d/%s (aligned)"):format(model, vim.fs.basename(vim.uri_to_fname(aligned.reference))))
    vim.bo[reference].bufhidden, vim.bo[reference].modeline, vim.bo[reference].filetype = "wipe", false, "onnxtxt"
    fill(reference, aligned.text)
    for _, each in ipairs({ vim.api.nvim_open_win(reference, false, { split = "left", win = window }), window }) do
      vim.api.nvim_win_call(each, vim.cmd.diffthis)
    end
    follow(model, reference, client)
  end)
end

return M
