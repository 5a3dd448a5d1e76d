import json
import re
from dataclasses import MISSING
from pathlib import Path

import pytest

from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.project.settings import KEYS
from onnx_lsp.lint.rules import manual
from onnx_lsp.text.syntax.spelling import listed

ROOT = Path(__file__).parents[3]
# These need a run, or the export of a PyTorch module, and are tested with those.
AFTER_A_RUN = {"run-failure", "not-finite", "numeric-difference", "inner-difference", "module-signature"}
AFTER_A_RUN |= {"interface-mismatch", "optimiser-difference"}
RELU = "g (float[2] x) => (float[2] y) { y = Relu (x) }"


def settings_table() -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in KEYS.items():
        default = "" if field.default in (MISSING, None, (), "") else f"`{json.dumps(field.default)}`"
        options = field.metadata["options"] and listed(
            [f'`"{option}"`' for option in field.metadata["options"]], "or", 20
        )
        rows.append(f"| `{key}` | {default} | {field.metadata['description']}{f' {options}.' if options else ''} |")
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize("rule", manual.rules_in_order(), ids=lambda rule: rule.code)
def test_examples(rule, tmp_path):
    (tmp_path / "reference.onnxtxt").write_text(rule.good if rule.code == "not-compared" else RELU)
    (tmp_path / "sample.json").write_text(json.dumps({"x": [-1, 2]}))
    (tmp_path / "pair.json").write_text(json.dumps({"x": [-1, 2], "k": [3]}))
    (tmp_path / "model.py").write_text("def build(): ...")

    def findings(text):
        return analyze_document(Document(text, tmp_path / "example.onnxtxt")).findings

    if rule.code == "plugin-failure":  # no text alone has it
        return
    if rule.code not in AFTER_A_RUN:
        assert (rule.code, rule.severity) in [(finding.code, finding.severity) for finding in findings(rule.bad)]
    assert [f.message for f in findings(rule.good) if f.code == rule.code or f.severity == "error"] == []


def test_every_code_in_the_source_is_a_rule():
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "onnx_lsp").rglob("*.py"))
    reported = set(re.findall(r'\b(?:Finding|Problem|TensorFault)\(\s*"([a-z-]+)"', sources))
    assert len(reported) > 30
    assert reported <= all_rules().keys()


def test_the_reference_is_current():
    page = (ROOT / "docs" / "rules.md").read_text("utf-8")
    assert page == manual.rules_page(), "run `onnx-lsp rule --markdown > docs/rules.md`"
    assert re.findall(r"^## (.*)", page, re.MULTILINE) == sorted(all_rules())


def test_the_table_of_settings_is_current():
    table = settings_table()
    assert table in (ROOT / "docs" / "settings.md").read_text("utf-8"), f"put this in docs/settings.md:\n{table}"
