local M = {}

local function code_of(line)
  return (vim.fn.getline(line):gsub("\\.", ""):gsub('"[^"]*"', '""'):gsub("#.*", ""))
end

--- One step in after a line that ends with an opening bracket, and one out for a line that starts with a closing one.
function M.of_line(line)
  local above = vim.fn.prevnonblank(line - 1)
  if above == 0 then
    return 0
  end
  local opens = code_of(above):find("[{(%[<]%s*$") and 1 or 0
  local closes = code_of(line):find("^%s*[})%]>]") and 1 or 0
  return math.max(vim.fn.indent(above) + (opens - closes) * vim.fn.shiftwidth(), 0)
end

return M
