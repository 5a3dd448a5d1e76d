vim.bo.commentstring = "# %s"
vim.bo.comments = ":#,://"
vim.opt_local.formatoptions:remove("t")
vim.opt_local.matchpairs:append("<:>")
vim.opt_local.conceallevel = 2
vim.b.undo_ftplugin = "setlocal commentstring< comments< formatoptions< matchpairs< conceallevel<"

require("onnx_lsp.server").mention_if_missing()
