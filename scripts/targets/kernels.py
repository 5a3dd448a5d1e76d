"""Finds out on which types a real runtime runs each version of each operator."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import onnx

from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Schema
from scripts.targets.rows import Row, rows_of, types_table
from scripts.targets.runtimes import Answer, Runtime
from scripts.targets.seeds import Seed, bare, seeds_of
from scripts.targets.strict_survey import StrictSurvey

_SEEDS = 3
_SAMPLE = 16
FIRST_SUPPORTED = 7  # below this opset, onnxruntime lacks the casts that it puts around float16 nodes
NO_OPERATOR = re.compile("is not a registered function/op|No Op registered|is deprecated in domain_version")
NO_KERNEL = re.compile("Could not find an implementation|Failed to find kernel|Kernel not found")
WRONG_TYPE = re.compile(
    r"(?i)(unsupported|not supported|not implemented|invalid|unexpected|unknown).{0,40}type"
    r"|type.{0,60}not (supported|implemented)|not support (double|float|int)"
)
ONLY_THE_BINDING = re.compile("^unsupported data type|^Unsupported tensor type|Reading data from non-tensor")


def _keeps_to(node: onnx.NodeProto, signature: Mapping[str, Any]) -> bool:
    counts = {"operands": len(node.input), "results": len(node.output)}
    has_only_known = {attribute.name for attribute in node.attribute}.isdisjoint(signature.get("lacks", ()))
    return has_only_known and all(count <= signature.get(key, count) for key, count in counts.items())


class _Survey:
    """Of one version of one operator."""

    def __init__(self, runtime: Runtime, schema: Schema, opset: int) -> None:
        self._runtime, self._schema, self._opset = runtime, schema, opset
        self._is_openvino = runtime.name == "openvino"
        self._asked: list[tuple[Seed, Row, bool]] = []

    def holds_at(self, schema: Schema, opset: int) -> bool:
        """Whether its table does, to judge by a sample of what was asked for it."""
        if schema is not self._schema:
            return False
        other = _Survey(self._runtime, schema, opset)
        groups = ([each for each in self._asked if each[2] == runs] for runs in (True, False))
        sample = (each for group in groups for each in group[:: len(group) // _SAMPLE + 1])
        return all(other._answer(seed, row).runs == runs for seed, row, runs in sample)

    def _answer(self, seed: Seed, row: Row) -> Answer:
        case = seed.case(self._schema, self._opset, row, as_defaults=not self._is_openvino)
        answer = self._runtime.answer(case.model, case.feeds)
        answer = Answer() if ONLY_THE_BINDING.search(answer.message) else answer
        self._asked.append((seed, row, answer.runs))
        return answer

    def _lacks_operator(self, answer: Answer) -> bool:
        without_rule = rf"No conversion rule found for operations: (\S+\.)?{self._schema.name}\b"
        return bool(NO_OPERATOR.search(answer.message) or re.search(without_rule, answer.message))

    def _sound_seeds(self, seeds: list[Seed]) -> Iterator[Seed]:
        """Those that run as they are, and differ in their attributes or types."""
        seen, variables = set(), None
        for seed in seeds:
            own, theirs = seed.own_types(self._schema), seed.variables(self._schema)
            form = ("int" in "".join(own[:1]), *(attribute.SerializeToString() for attribute in seed.node.attribute))
            if form not in seen and variables in (None, theirs) and self._usual_answer(seed).runs:
                seen.add(form)
                variables = theirs
                yield seed

    def _verdict(self, seeds: list[Seed], plain: Seed | None, row: Row) -> bool | None:
        """None if the failure may have another cause than the types."""
        answers = []
        for seed in seeds if all(type_.startswith("tensor(") for type_ in row) else ():
            answers.append(self._answer(seed, row))
            if answers[-1].runs or NO_KERNEL.search(answers[-1].message):
                return answers[-1].runs
        if answers:
            by_type = (WRONG_TYPE.search(a.message) or (self._is_openvino and a.stage == "load") for a in answers)
            has_kernel = not self._is_openvino and all(answer.stage == "run" for answer in answers)
            return False if all(by_type) else has_kernel or None
        if plain is None or plain.variables(self._schema) != (seeds or [plain])[0].variables(self._schema):
            return None
        answer = self._answer(plain, row)
        # A kernel that objects to made-up attributes is there all the same.
        is_found = answer.runs or "Exception during initialization" in answer.message
        return False if NO_KERNEL.search(answer.message) else is_found or None

    def _usual_answer(self, seed: Seed) -> Answer:
        return self._answer(seed, seed.usual_types(self._schema))

    def _shorter_signature(self) -> dict[str, Any]:
        """Of a schema older than ours: the attributes that it lacks, and the most operands and results."""
        found, seed = dict[str, Any](), bare(self._schema, is_full=True)
        while seed and not self._is_openvino:
            message, node = self._usual_answer(seed).message, seed.node
            self._asked.pop()  # the node is about to change
            if count := re.search(r"has (input|output) size \d+ not in range \[min=\d+, max=(\d+)", message):
                key, most = {"input": "operands", "output": "results"}[count[1]], int(count[2])
                if key in found:
                    break
                found[key] = most
                del getattr(node, count[1])[most:]
            elif (name := re.search(r"Unrecognized attribute: (\w+)", message)) and name[1] not in found.get(
                "lacks", ()
            ):
                found["lacks"] = sorted([*found.get("lacks", ()), name[1]])
                del node.attribute[[each.name for each in node.attribute].index(name[1])]
            else:
                break
        return found

    def table(self) -> Any:
        """As the data has it: see docs/targets.md."""
        signature, plain = self._shorter_signature(), bare(self._schema)
        if plain and "operands" in signature:
            del plain.node.input[signature["operands"] :]
        candidates = [seed for seed in seeds_of(self._schema) if _keeps_to(seed.node, signature)]
        if (first := next(iter(candidates), plain)) is None:
            return "unknown"
        if self._lacks_operator(self._usual_answer(first)):
            return "absent"
        seeds = list(itertools.islice(self._sound_seeds(candidates[:40]), _SEEDS))
        if not seeds and not self._is_openvino and (plain is None or self._schema.attributes):
            seeds = candidates[:1]  # it fails for its own types, but may run for others
        lead = next(iter(seeds), plain or first)
        variables = lead.variables(self._schema)
        verdicts = {row: self._verdict(seeds, plain, row) for row in rows_of(variables, lead.own_types(self._schema))}
        if not any(verdicts.values()) and (None in verdicts.values() or self._is_openvino):
            return "absent" if False in verdicts.values() and not self._is_openvino else "unknown"
        table = types_table(variables, verdicts)
        return table | signature if table["runs"] else "absent"


def every_operator() -> list[tuple[str, str]]:
    names = {(domain, name) for domain in schemas.domains() for name in schemas.operator_names(domain)}
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    names.update(("", native.name) for native in get_all_operator_schema() if not native.domain)
    return sorted(names - {("", "Constant")})


def versions_of(domain: str, name: str, opsets: range, *, closely: bool = False) -> Iterator[tuple[int, Schema]]:
    """Each with its first opset. `closely` adds those at which the nodes that it expands to may change."""
    last = None
    for opset in opsets:
        if schema := schemas.find(domain, name, opset):
            if schema is not last or (closely and (opset == FIRST_SUPPORTED or has_body(schema))):
                yield opset, schema
            last = schema


def has_body(schema: Schema) -> bool:
    native = None if schema.runtime_only else onnx.defs.get_schema(schema.name, schema.since, schema.domain)
    return bool(native and (native.has_function or native.has_context_dependent_function))


def operators(
    runtime: Runtime, opsets: Mapping[str, int], only: list[str], unfed: Collection[str] = ()
) -> dict[str, dict[str, Any]]:
    """For each operator its tables, by the opset that each holds from. No input can have a type in `unfed`."""
    found: dict[str, dict[str, Any]] = {}
    for domain, name in every_operator():
        key, last, survey = f"{domain}.{name}".lstrip("."), None, None
        if only and not re.fullmatch("|".join(only), key):
            continue
        for opset, schema in versions_of(domain, name, range(1, opsets[domain] + 1), closely=runtime.is_onnxruntime):
            if runtime.is_strict:
                table = StrictSurvey(runtime, schema, opset, unfed).table()
            elif survey and survey.holds_at(schema, opset):
                continue
            else:
                table = (survey := _Survey(runtime, schema, opset)).table()
            if table != last:
                found.setdefault(key, {})[str(opset)] = last = table
    return found
