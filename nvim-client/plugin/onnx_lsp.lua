if vim.g.loaded_onnx_lsp then
  return
end
vim.g.loaded_onnx_lsp = true

if vim.fn.has("nvim-0.11") == 0 then
  return vim.notify("onnx-lsp needs Neovim 0.11 or later", vim.log.levels.WARN)
end

local function guarded(action, ...)
  require("onnx_lsp.server").guarded(action)(...)
end

local function command(name, action, description, options)
  require("onnx_lsp.server").define_command(name, description, function(...)
    require("onnx_lsp.commands")[action](...)
  end, options)
end

local function dimensions(typed)
  return require("onnx_lsp.commands").complete_dimension(typed)
end

local file_and_bang = { nargs = "?", complete = "file", bang = true }
command("OnnxExtract", "extract_model", "Extract nodes into a new model", { range = true })
command("OnnxExtractFunction", "extract_function", "Extract nodes into a function", { range = true })
command("OnnxCompare", "compare", "Show the differences from a reference", file_and_bang)
command("OnnxGraph", "graph", "Open the graph in a browser", { bang = true })
command("OnnxGraphStep", "graph_step", "Open the last step as a picture in a browser")
command("OnnxGraphCompare", "graph_compare", "Open the model and a reference as one picture", { nargs = "?", complete = "file" })
command("OnnxBind", "bind", "Give dimensions their sizes", { nargs = "*", bang = true, complete = dimensions })
command("OnnxFixDimensions", "fix_dimensions", "Write sizes in place of names", { nargs = "+", complete = dimensions })
command("OnnxChange", "change", "Change the model by any steps", require("onnx_lsp.steps").options_for(nil))
command("OnnxTargets", "choose_targets", "Choose the runtimes that it must run on", { nargs = "*", bang = true })
command("OnnxVerdicts", "choose_verdict", "Act on a verdict")
command("OnnxSave", "save", "Save as a binary model", file_and_bang)
command("OnnxEdit", "edit", "Make an editable text copy", file_and_bang)
command("OnnxNames", "toggle_names", "Toggle the real names in the view of a binary model")
command("OnnxSource", "open_source", "Open the Python that the node was exported from")
command("OnnxRun", "run", "Run the model", file_and_bang)
command("OnnxCompareNumbers", "compare_numbers", "Find where the numbers part from a reference's", file_and_bang)
command("OnnxRunOn", "run_on", "Run the model on another runtime", { nargs = "?" })
command("OnnxReduce", "reduce", "Cut a failing model down for a bug report", { nargs = "?", complete = "file" })
command("OnnxStop", "stop", "Stop a run, and clear its results")
command("OnnxSaveSample", "save_sample", "Write a sample to start from", { nargs = 1, complete = "file", bang = true })
command("OnnxExportReference", "export_reference", "Export the PyTorch reference afresh")

local group = vim.api.nvim_create_augroup("onnx_lsp", {})

local function on(events, pattern, callback)
  vim.api.nvim_create_autocmd(events, { group = group, pattern = pattern, nested = true, callback = callback })
end

on("BufReadCmd", "*.onnx", function(event)
  guarded(require("onnx_lsp.binary").read, event.buf, event.match)
end)
on("BufWriteCmd", "*.onnx", function(event)
  guarded(require("onnx_lsp.binary").write, event.buf, event.match)
end)
on({ "FileWriteCmd", "FileAppendCmd" }, "*.onnx", function()
  require("onnx_lsp.server").notify("lines of text cannot be written to a binary model; see :OnnxExtract")
end)
on("BufWinEnter", "*", function(event)
  if vim.b[event.buf].onnx_verdicts then
    require("onnx_lsp.verdicts").place_bar(event.buf)
  end
end)
on("LspDetach", "*", function(event)
  local client = vim.lsp.get_client_by_id(event.data.client_id)
  if vim.b[event.buf].onnx_verdicts and (not client or client.name == "onnx_lsp") then
    require("onnx_lsp.verdicts").clear(event.buf)
  end
end)
on("BufWritePost", "*", function(event)
  local hosts = require("onnx_lsp.hosts")
  if hosts.is_host(event.buf) then
    hosts.attach_if_needed(event.buf)
  end
end)
