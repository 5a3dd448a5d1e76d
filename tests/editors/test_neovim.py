"""The plugin in real Neovim, with a real server. neovim.lua has the helpers that the Lua here calls."""

import json
import os
import re
from pathlib import Path

import onnx
import pytest

from onnx_lsp.passes.steps.registry import all_steps
from onnx_lsp.text.syntax.tokens import TYPE_WORDS
from tests.editors import models, tools
from tests.files.reading.networks import network

PLUGIN = tools.ROOT / "nvim-client"


@pytest.fixture(scope="module", params=["0.11", "0.12"])
def program(request):
    return tools.from_conda("nvim", request.param, f"ONNX_LSP_TEST_NVIM_{request.param.replace('.', '_')}")


@pytest.fixture
def nvim(program, tmp_path, tmp_path_factory):
    (tmp_path / "model.onnxtxt").write_text(models.MODEL)
    (tmp_path / "other model.onnxtxt").write_text(models.REFERENCE)
    models.write_binary(tmp_path / "binary.onnx")
    home = tmp_path_factory.mktemp("nvim")
    folders = {f"XDG_{kind}_HOME": str(home) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    environment = {**os.environ, **folders, "PYTHONPATH": str(tools.ROOT), "PLUGIN": str(PLUGIN)}

    def run(lua, server=(*tools.SERVER, "server")):
        (home / "test.lua").write_text(lua, "utf-8")
        options = ("--clean", "--headless", "-n", "--cmd", "lua vim.opt.rtp:prepend(vim.env.PLUGIN)")
        script = ("-l", Path(__file__).with_name("neovim.lua"), home / "test.lua", json.dumps(server))
        tools.run(program, *options, *script, cwd=tmp_path, env=environment, timeout=300)

    return run


def test_a_fault_appears_and_clears_and_hover_shows_a_shape(nvim):
    nvim("""
        open("model.onnxtxt")
        go_to("x, w)")
        type_keys("rw")
        wait_for_errors({ "3 shape-mismatch" })
        type_keys("rx")
        wait_for_errors({})
        go_to("hidden")
        assert(hover():find("float[batch,3]", 1, true))
    """)


def test_rename_works_after_an_emoji(nvim, tmp_path):
    (tmp_path / "emoji.onnxtxt").write_text(models.EMOJI, "utf-8")
    nvim("""
        open("emoji.onnxtxt")
        go_to("hidden)")
        vim.lsp.buf.rename("product")
        wait_for_text("product")
        vim.cmd.write()
    """)
    assert (tmp_path / "emoji.onnxtxt").read_text("utf-8") == models.EMOJI.replace("hidden", "product")


def test_extraction_creates_valid_files(nvim, tmp_path):
    nvim("""
        open("model.onnxtxt")
        vim.cmd("3,4OnnxExtract")
        wait(function() return vim.fn.expand("%:t") == "model_part.onnxtxt" end)
        open("model.onnxtxt")
        vim.cmd("4,5OnnxExtractFunction")
        wait_for_text("domain")
        vim.cmd.write()
    """)
    assert models.operators_of(tmp_path / "model_part.onnxtxt") == ["MatMul", "Relu"]
    assert len(models.operators_of(tmp_path / "model.onnxtxt")) == 2


def test_comparison_marks_the_changed_node_and_opens_a_diff(nvim):
    nvim(r"""
        open("model.onnxtxt")
        vim.cmd("OnnxCompare")
        wait_for_message("no reference")
        vim.cmd([[OnnxCompare other\ model.onnxtxt]])
        wait_for_errors({ "5 reference-mismatch" })
        wait(function() return vim.wo.diff end)
        local reference = vim.fn.winbufnr(1)
        wait_for_text("active = Tanh (hidden)", reference)
        local changed = vim.tbl_filter(function(line) return vim.fn.diff_hlID(line, 4) ~= 0 end, { 4, 5, 6 })
        equal(changed, { 5 })
        vim.cmd("%s/hidden/product/ | doautocmd TextChanged")
        wait_for_text("active = Tanh (product)", reference)
        vim.cmd("OnnxCompare!")
        wait_for_errors({})
    """)


def test_dimensions_are_bound_and_freed(nvim):
    nvim("""
        open("model.onnxtxt")
        equal(vim.fn.getcompletion("OnnxBind b", "cmdline"), { "batch=" })
        vim.cmd("OnnxBind batch=7")
        wait_for_text("dims = { batch = 7 }")
        vim.cmd("OnnxBind")
        wait_for_message("batch = 7")
        vim.cmd("OnnxBind batch=seven")
        wait_for_message("expected NAME=SIZE")
        vim.cmd("OnnxBind batch=")
        wait(function() return not text():find("dims") end)
        vim.cmd("OnnxFixDimensions batch=2")
        wait_for_text("float[2,4] x")
        vim.cmd("OnnxOpset 22")
        wait_for_text('"" : 22')
    """)


def test_a_refused_action_gives_its_reason_alone(nvim, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(models.RECURSIVE)
    nvim("""
        open("model.onnxtxt")
        go_to("active")
        vim.lsp.buf.code_action({ filter = function(action) return action.title:find("Inline this") end, apply = true })
        equal(wait_for_message("calls itself"), 'onnx-lsp: `local."[a](command:b)"` calls itself')
    """)


def test_formatting_says_which_syntax_error_stops_it(nvim, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(models.MODEL.replace("(hidden)", "(hidden =)"))
    nvim("""
        open("model.onnxtxt")
        vim.lsp.buf.format({ timeout_ms = 60000 })
        wait_for_message("syntax error on line 4")
    """)


def test_sizes_from_a_settings_file_are_named_and_not_copied(nvim, tmp_path):
    (tmp_path / "onnx-lsp.toml").write_text("dims = { seq = 2, width = 3 }")
    (tmp_path / "model.onnxtxt").write_text(models.THREE_DIMENSIONS)
    nvim("""
        open("model.onnxtxt")
        vim.cmd("OnnxBind")
        wait_for_message("seq = 2, from onnx-lsp.toml")
        vim.cmd("OnnxBind batch=7 seq=")
        wait_for_message("`seq` still has a size from onnx-lsp.toml")
        wait_for_text("dims = { batch = 7 }")
        vim.cmd("OnnxBind seq=5")
        wait(function() return text():find("seq = 5") and text():find("batch = 7") and not text():find("width = ") end)
        vim.cmd("OnnxBind!")
        wait_for_message("`width` still has a size from onnx-lsp.toml")
        equal(text():find("dims"), nil)
    """)


def test_occurrences_of_the_selection_fill_the_quickfix_list(nvim, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(models.REPEATING)
    nvim("""
        open("model.onnxtxt")
        local range = { start = { 4, 0 }, ["end"] = { 4, 24 } }
        vim.lsp.buf.code_action({ range = range, context = { only = { "source.find" } }, apply = true })
        equal(wait(function() return vim.fn.getqflist()[#vim.fn.getqflist()] end).lnum, 5)
    """)


def test_a_binary_model_opens_as_text_and_is_never_written_over(nvim, tmp_path):
    before = (tmp_path / "binary.onnx").read_bytes()
    nvim("""
        open("binary.onnx")
        assert(#text() < 2000)
        go_to("hidden")
        assert(hover():find("float[batch,48]", 1, true))
        vim.cmd("set modifiable noreadonly | 2delete")
        for _, write in ipairs({ "w!", "w! ./binary.onnx", "1w! binary.onnx", "w! >> binary.onnx", "wall" }) do
          pcall(vim.cmd, write)
          vim.cmd("set buftype=")
          pcall(vim.cmd, write)
        end
        wait_for_message(":OnnxEdit")
        vim.v.errmsg = ""
        vim.cmd("edit!")
        attached()
        vim.cmd("OnnxEdit")
        wait(function() return vim.fn.expand("%:t") == "binary.onnxtxt" end)
        attached()
        vim.cmd("%s/Relu/Tanh/ | write edited.onnx")
        vim.cmd("OnnxSave binary.onnx")
        wait_for_message("add ! to replace")
    """)
    assert (tmp_path / "binary.onnx").read_bytes() == before
    assert models.operators_of(tmp_path / "edited.onnx") == ["MatMul", "Tanh", "Softmax"]
    assert (onnx.numpy_helper.to_array(onnx.load(tmp_path / "edited.onnx").graph.initializer[0]) == models.WEIGHT).all()


def test_an_export_leads_to_its_real_names_and_its_source(nvim, tmp_path):
    onnx.save(network("metadata"), tmp_path / "export.onnx")
    (tmp_path / "net.py").write_text("pass\n" * 9)
    nvim("""
        open("export.onnx")
        go_to("Softmax")
        equal(vim.api.nvim_get_current_line(), "  softmax = Softmax (add)")
        vim.cmd("OnnxNames")
        assert(vim.api.nvim_get_current_line():find("[n5] val_5 = Softmax", 1, true))
        vim.cmd("OnnxNames")
        equal(vim.fn.expand("<cword>"), "Softmax")
        wait_for_errors({})
        vim.cmd("OnnxSource")
        wait(function() return vim.fn.expand("%:t") == "net.py" and vim.fn.line(".") == 7 end)
    """)


def test_a_damaged_binary_model_gives_a_message(nvim, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "binary.onnx").read_bytes()[:5000])
    nvim("""
        vim.cmd.edit("cut.onnx")
        wait_for_message("truncated")
        wait_for_errors({ "1 unreadable-file" })
        assert(text():find("^# .*truncated") and not vim.bo.modifiable)
    """)


def test_an_open_binary_model_follows_its_file(nvim, tmp_path):
    models.write_binary(tmp_path / "later.onnx", "Tanh")
    nvim("""
        open("binary.onnx")
        vim.fn.writefile({ "version https://git-lfs.github.com/spec/v1" }, "binary.onnx")
        wait_for_text("git lfs pull")
        vim.uv.fs_copyfile("later.onnx", "binary.onnx")
        wait_for_text("Tanh")
        wait_for_errors({})
    """)


def test_a_binary_model_outlives_a_slow_copy_and_a_deletion(nvim, tmp_path):
    models.write_binary(tmp_path / "whole.onnx")
    (tmp_path / "half").write_bytes((tmp_path / "whole.onnx").read_bytes()[:5000])
    nvim("""
        open("binary.onnx")
        for cause, damage in pairs({
          truncated = function() vim.uv.fs_copyfile("half", "binary.onnx") end,
          ["binary.onnx is gone"] = function() os.remove("binary.onnx") end,
        }) do
          damage()
          wait_for_text(cause)
          wait_for_errors({ "1 unreadable-file" })
          vim.uv.fs_copyfile("whole.onnx", "binary.onnx")
          wait_for_text("Relu")
          wait_for_errors({})
        end
    """)


def test_the_suspects_and_the_diff_follow_the_files(nvim, tmp_path):
    models.write_binary(tmp_path / "other.onnx", weight=-models.WEIGHT)
    models.write_binary(tmp_path / "later.onnx", "Tanh")
    nvim("""
        open("binary.onnx")
        vim.cmd("OnnxCompareNumbers other.onnx")
        wait(function() return vim.fn.getqflist()[1] end)
        vim.uv.fs_copyfile("other.onnx", "binary.onnx")
        wait(function() return #vim.fn.getqflist() == 0 end)
        wait_for_errors({})
        vim.cmd("OnnxCompareNumbers other.onnx")
        wait_for_message("agree")
        vim.cmd("OnnxCompare other.onnx")
        local aligned = wait(function() return vim.wo.diff and vim.fn.bufnr("onnx-reference://*") end)
        vim.uv.fs_copyfile("later.onnx", "other.onnx")
        wait_for_text("Tanh", aligned)
    """)


def test_an_edit_for_an_earlier_text_is_not_applied(nvim, tmp_path):
    nodes = "".join(f"  v{n + 1} = Unsqueeze <axes = [0]> (v0)\n" for n in range(3000))
    header = '<ir_version: 7, opset_import: ["" : 11]>'
    (tmp_path / "long.onnxtxt").write_text(f"{header}\ng (float[4] v0) => (float[1,4] v3000) {{\n{nodes}}}\n")
    nvim("""
        open("long.onnxtxt")
        for _, unheard_milliseconds in ipairs({ 50, 6000 }) do
          vim.fn.getcompletion("OnnxBind ", "cmdline") -- waits for the analysis
          vim.cmd("OnnxOpset 13")
          vim.uv.sleep(unheard_milliseconds) -- after the longer wait, the edit is on its way before the key is
          vim.fn.append(0, "# typed")
          local typed = text()
          wait_for_message("changed meanwhile")
          equal(text(), typed)
          table.remove(messages)
        end
    """)


def test_a_run_shows_values_and_finds_where_numbers_part(nvim, tmp_path):
    nvim(r"""
        open("model.onnxtxt")
        vim.cmd("OnnxSaveSample sample.json")
        wait(function() return vim.uv.fs_stat("sample.json") end)
        vim.cmd([[OnnxCompareNumbers other\ model.onnxtxt]])
        wait(function() return vim.diagnostic.get(0, { lnum = 3, severity = 1 })[1] end)
        wait(function() return vim.fn.getqflist()[1] end)
        equal(vim.fn.getqflist()[1].lnum, 4)
        equal(vim.fn.getqflist()[1].text, "100% of the error: Tanh t1")
        vim.cmd("OnnxStop")
        wait_for_errors({})
        for index in ipairs(messages) do messages[index] = nil end
        vim.cmd("OnnxRun sample.json")
        wait_for_message("Ran ")
        go_to("hidden")
        assert(hover():find("In the last run: `float[2,3] {", 1, true))
    """)
    assert set(json.loads((tmp_path / "sample.json").read_text())) >= {"x", "w"}


def test_python_gets_the_server_only_if_it_holds_onnx_text(nvim, tmp_path):
    (tmp_path / "plain.py").write_text("print(1)\n")
    (tmp_path / "holder.py").write_text(models.PYTHON)
    nvim("""
        vim.cmd.edit("plain.py")
        local client = open("holder.py")
        wait_for_errors({ "6 shape-mismatch" })
        equal(vim.lsp.get_clients({ bufnr = vim.fn.bufnr("plain.py") }), {})
        equal({ vim.bo.formatexpr, client:supports_method("textDocument/formatting", 0) }, { "", false })
        vim.cmd("edit plain.py | 0read holder.py | write")
        wait_for_errors({ "6 shape-mismatch" })
        assert(open("model.onnxtxt"):supports_method("textDocument/formatting", 0))

        vim.lsp.config("onnx_lsp", { settings = { ["onnx-lsp"] = { embedded = false } } })
        assert(not require("onnx_lsp.hosts").may_hold_models(vim.fn.bufnr("holder.py")))
    """)


def test_a_missing_server_gives_the_way_to_install_it(nvim, tmp_path):
    (tmp_path / "holder.py").write_text(models.PYTHON)
    lua = """
        vim.cmd("edit holder.py | write | sleep 100m")
        equal(messages, {})
        vim.cmd.edit("model.onnxtxt")
        local command = wait_for_message("was not found"):match("pip install .(.*).$")
        assert(vim.uv.fs_stat(command .. "/pyproject.toml"))
        vim.cmd("checkhealth onnx_lsp")
        wait_for_text("pip install")
    """
    nvim(lua, server=["no-such-onnx-lsp", "server"])


def test_filetype_syntax_indentation_and_health(nvim, tmp_path):
    (tmp_path / "words.onnxtext").write_text("\n".join(sorted(TYPE_WORDS)))
    nvim(r"""
        local function group() return vim.fn.synIDattr(vim.fn.synID(vim.fn.line("."), vim.fn.col("."), 1), "name") end
        vim.cmd.edit("words.onnxtext")
        for line = 1, vim.fn.line("$") do
          vim.fn.cursor(line, 1)
          equal(group(), "onnxtxtType")
        end
        vim.cmd("new | setfiletype onnxtxt")
        vim.fn.setline(1, [[ ["a # b"] y = Abs ("c\"d") # Neg (x)]])
        for part, expected in pairs({ b = "HeadLabel", Abs = "Operator", d = "String", Neg = "Comment" }) do
          go_to(part)
          equal(group(), "onnxtxt" .. expected)
        end
        vim.cmd("bwipeout!")
        open("model.onnxtxt")
        local original = text()
        vim.cmd("set shiftwidth=3 expandtab | %left")
        type_keys("gg=G")
        equal(text(), original)
        go_to("Relu")
        type_keys("gcc")
        equal(vim.fn.getline("."), "   # active = Relu (hidden)")
        vim.cmd("checkhealth onnx_lsp")
        local report = wait_for_text("is enabled")
        assert(report:find("OK onnx%-lsp %d") and not report:find("ERROR"), report)
    """)


def test_the_help_file_describes_every_command():
    commands = re.findall(r'^command\("(\w+)"', (PLUGIN / "plugin" / "onnx_lsp.lua").read_text(), re.MULTILINE)
    of_steps = {f"Onnx{name.title().replace('-', '')}" for name in all_steps()}  # the server names those
    described = re.findall(r"\*:(\w+)\*", (PLUGIN / "doc" / "onnx_lsp.txt").read_text())
    assert sorted(commands) == sorted(set(described) - of_steps) != []


def test_a_binary_model_is_simplified_halved_and_made_readable_with_proof(nvim, tmp_path):
    models.write_layers(tmp_path / "layers.onnx")
    nvim("""
        local function wait_for_diff_of(name)
          wait(function() return vim.fn.expand("%:t") == name and vim.wo.diff end)
        end
        function vim.ui.input(options, confirm) confirm(options.default) end
        open("layers.onnx")
        vim.cmd("OnnxSimplify")
        wait_for_message("--simplify gives the same results on")
        wait_for_diff_of("layers_simplify.onnx")
        assert(text(vim.fn.bufnr("onnx-before://*")):find("Identity") and not text():find("Identity"))
        vim.cmd("OnnxFloat16")
        wait_for_message("--float16 gives close results on")
        wait_for_diff_of("layers_simplify_float16.onnx")
        vim.cmd("OnnxReadable -o final.onnxtxt")
        wait_for_message("--readable gives the same results")
        wait_for_diff_of("final.onnxtxt")
        equal(#vim.api.nvim_list_wins(), 2)
    """)
    models.assert_is_the_chain_of_steps(tmp_path / "layers.onnx", tmp_path / "final.onnxtxt")


def test_a_binary_model_is_renamed_quantised_and_cut_down(nvim, tmp_path):
    models.write_samples(models.write_layers(tmp_path / "layers.onnx"), tmp_path / "real")
    models.write_failing(tmp_path / "failing.onnx")
    nvim("""
        function vim.ui.input(options, confirm) confirm(options.default) end
        function vim.ui.select(items, _, confirm) confirm(items[1], 1) end
        open("layers.onnx")
        vim.cmd("OnnxInt8")
        wait_for_message("--int8 keeps to the threshold on 1 held-back sample")
        open("failing.onnx")
        vim.cmd("OnnxReduce")
        wait_for_message("1 of 4 nodes left")
        wait(function() return vim.fn.expand("%:t") == "failing_small.onnxtxt" and text():find("Sqrt") end)
        open("failing.onnx")
        go_to("x) =>")
        vim.lsp.buf.rename("audio")
        wait_for_message("--rename")
    """)
    assert (tmp_path / "layers_int8.onnx").stat().st_size < 0.4 * (tmp_path / "layers.onnx").stat().st_size
    assert onnx.load(tmp_path / "failing_rename.onnx").graph.input[0].name == "audio"


def test_steps_complete_the_models_names_and_replace_no_file_unasked(nvim, tmp_path):
    original = models.write_layers(tmp_path / "layers.onnx", 4).read_bytes()
    nvim("""
        open("layers.onnx")
        equal(vim.fn.getcompletion("OnnxSimplifyNodes layer.1", "cmdline")[1], "layer.1")
        equal(vim.fn.getcompletion("OnnxFloat16 --keep-float Tan", "cmdline")[1], "Tanh")
        for count, flag in ipairs({ "-o ", "--output-file ", "--output-file=", "-o=", "-o" }) do
          vim.cmd("OnnxSimplify " .. flag .. "layers.onnx")
          assert(wait(function() return messages[count] end):find("add ! to replace it"))
        end
        local asked
        function vim.ui.input(_, confirm) confirm("layers.onnx") end
        function vim.ui.select(_, options, choose) asked = options.prompt; choose("Cancel") end
        vim.cmd("OnnxSimplify")
        assert(wait(function() return asked end):find("exists"))
        vim.cmd("OnnxTargets openvino")
        wait(function() return vim.api.nvim_eval_statusline(vim.wo.winbar, {}).str:find("Supported by openvino") end)
        attached():stop()
        wait(function() return vim.wo.winbar == "" end)
    """)
    assert (tmp_path / "layers.onnx").read_bytes() == original


def test_a_steps_target_starts_at_the_current_folder_and_reaches_an_open_buffer(nvim, tmp_path):
    (tmp_path / "out").mkdir()
    nvim("""
        open("model.onnxtxt")
        wait(function() return vim.fn.exists(":OnnxOpset") == 2 end)
        vim.cmd("OnnxOpset! 22 -o model.onnxtxt")
        wait_for_text('"" : 22')
        wait_for_message("--opset")
        vim.cmd("cd out | OnnxOpset 22 -o=new.onnxtxt")
        wait(function() return vim.fn.expand("%:.") == "new.onnxtxt" end)
        local saved = vim.api.nvim_get_current_buf()
        open("../model.onnxtxt")
        vim.cmd("OnnxDim! batch=5 -onew.onnxtxt")
        wait_for_text("float[5,4] x", saved)
    """)
    assert (tmp_path / "model.onnxtxt").read_text() == models.MODEL


def test_long_labels_and_results_of_an_editable_copy_are_concealed(nvim, tmp_path):
    models.write_layers(tmp_path / "layers.onnx", 4)
    nvim("""
        open("layers.onnx")
        go_to("Tanh")
        vim.cmd("OnnxEdit")
        wait(function() return vim.fn.expand("%:t") == "layers.onnxtxt" and vim.fn.expand("<cword>") == "Tanh" end)
        local line, shown, last = vim.fn.getline("."), "", nil
        for column = 1, vim.fn.col(".") + 3 do
          local is_concealed, mark, region = unpack(vim.fn.synconcealed(vim.fn.line("."), column))
          shown = shown .. (is_concealed == 0 and line:sub(column, column) or region ~= last and mark or "")
          last = region
        end
        equal(shown, '  […] "…feed_forward_1…" = Tanh')
    """)


def test_the_graph_of_a_binary_model_and_of_a_step_opens_in_a_browser(nvim, tmp_path):
    models.write_layers(tmp_path / "layers.onnx", 4)
    nvim("""
        local opened = {}
        vim.ui.open = function(uri)
          table.insert(opened, vim.fs.basename(vim.uri_to_fname(uri)))
          return vim.system({ vim.v.progpath, "--version" })
        end
        open("layers.onnx")
        vim.cmd("OnnxGraph")
        wait(function() return opened[1] end)
        vim.cmd("OnnxChange --simplify -o simple.onnx")
        wait_for_message(":OnnxGraphStep")
        vim.cmd("OnnxGraphStep")
        wait(function() return opened[2] end)
        open("simple.onnx")
        vim.cmd("OnnxGraphCompare layers.onnx")
        wait(function() return opened[3] end)
        equal(opened, {
          "layers.onnx.html", "layers.onnx, before and after.html", "simple.onnx against layers.onnx.html",
        })
    """)
