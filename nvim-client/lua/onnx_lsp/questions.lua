--- The prompts by which the server asks for a step's argument, a sample, or the file to write.
local M = {}

local LONGEST_MENU = 30
local labels = {}

--- Neovim handles a server's request in a coroutine, which waits here for a prompt's callback.
local function await(prompt, ...)
  local thread, arguments = coroutine.running(), { ... }
  table.insert(arguments, function(answer)
    vim.schedule(function()
      coroutine.resume(thread, answer)
    end)
  end)
  vim.schedule(function()
    prompt(unpack(arguments))
  end)
  return coroutine.yield()
end

local function typed(title, options)
  local answer = await(vim.ui.input, vim.tbl_extend("force", { prompt = title .. ": " }, options))
  return answer ~= "" and answer or nil
end

--- Completes the last word of the prompt, by any part of a name.
function M.complete(line)
  local before, word = line:match("^(.-)(%S*)$")
  local found = vim.tbl_filter(function(label)
    return label:find(word, 1, true) ~= nil
  end, labels)
  return vim.tbl_map(function(label)
    return before .. label
  end, found)
end

local function describe(choice)
  return choice.detail == "" and choice.label or ("%s  (%s)"):format(choice.label, choice.detail)
end

local kinds = {}

--- A long list is typed, with completion, and so are several names.
function kinds.pickMany(question)
  labels = vim.tbl_map(function(choice)
    return choice.label
  end, question.choices)
  local picked = vim.iter(question.choices):filter(function(choice)
    return choice.picked
  end):map(function(choice)
    return choice.label
  end)
  local completion = "customlist,v:lua.require'onnx_lsp.questions'.complete"
  local answer = typed(question.title .. " (Tab completes)", { default = picked:join(" "), completion = completion })
  return answer and (vim.list_contains(labels, answer) and { answer } or vim.split(answer, "%s+", { trimempty = true }))
end

function kinds.pick(question)
  if #question.choices > LONGEST_MENU then
    return kinds.pickMany(question)
  end
  local chosen = await(vim.ui.select, question.choices, { prompt = question.title, format_item = describe })
  return chosen and { chosen.label }
end

function kinds.text(question)
  return typed(question.title, { default = question.value })
end

local function typed_path(title, default)
  local path = typed(title, { default = default and vim.fn.fnamemodify(default, ":~:."), completion = "file" })
  return path and vim.fs.abspath(vim.fs.normalize(path, { expand_env = false }))
end

function kinds.open(question)
  local path = typed_path(question.title)
  return path and vim.uri_from_fname(path)
end

function kinds.save(question)
  local path = typed_path(question.title, vim.uri_to_fname(question.value))
  local is_taken = path and vim.uv.fs_stat(path)
  if is_taken and await(vim.ui.select, { "Replace it", "Cancel" }, { prompt = path .. " exists" }) ~= "Replace it" then
    return nil
  end
  return path and vim.uri_from_fname(path)
end

--- The handler of `onnx/ask`.
function M.answer(_, question)
  return kinds[question.kind](question) or vim.NIL
end

return M
