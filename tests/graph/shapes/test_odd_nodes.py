"""Every operator has a rule, and no rule raises, whatever its operands and attributes are."""

import os
import random

import onnx
import pytest

from onnx_lsp.graph.shapes import attribute_values, registry
from onnx_lsp.graph.shapes.inference import infer
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.parser import parse

ROUNDS = int(os.environ.get("ONNX_LSP_SEEDS", "40")) // 4
NUMBERS = (0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4, -1, -1, -2, -7, 70, 10**11, 2**63 - 1, -(2**63))
FLOATS = ("0.0", "1.0", "2.0", "0.7", "-1.5", "1e30", "1e-30", "inf", "-inf", "nan")
SIZES = (0, 1, 1, 1, 2, 2, 2, 2, 3, 4, "N", "N", "M", "?", 10**11)
ELEMENTS = ("float", "int64", "int32", "uint8", "bool", "double", "string")


def random_operand(chance, name, element, rank):
    """Its declaration as an input, or the nodes that make it."""
    pick = chance.choice
    rank = pick([rank, rank, rank, 0, 1, 1, chance.randrange(6)])
    if element in ("int64", "float") and chance.random() < 0.15:
        to = 7 if element == "int64" else 1
        return None, f"{name}_ = Shape ({pick(['line', 'matrix', 'image'])}) {name} = Cast <to = {to}> ({name}_)"
    if element in ELEMENTS[:5] and rank < 3 and chance.random() < 0.6:
        shape = [pick([0, 1, 1, 2, 2, 3, 4]) for _ in range(rank)]
        pool = {"float": FLOATS, "int64": NUMBERS, "int32": NUMBERS[:-3]}.get(element, (0, 1))
        count = (shape[0] if shape else 1) * (shape[1] if rank == 2 else 1)
        values = ", ".join(str(pick(pool)) for _ in range(count))
        return None, f"{name} = Constant <value = {element}{shape or ''} {{{values}}}> ()"
    sizes = ",".join(str(pick(SIZES)) for _ in range(rank))
    return f"{element}{'[]' if chance.random() < 0.1 else f'[{sizes}]' * bool(rank)} {name}", ""


def random_attribute(chance, schema, attribute, rank):
    pick, kind = chance.choice, attribute.kind.removesuffix("s")
    pools = {
        "int": NUMBERS,
        "float": FLOATS,
        "string": [
            f'"{text}"' for text in attribute_values.choices(schema, attribute.name) or ("", "ij,j...->i", "...", "aa")
        ],
        "tensor": ("float[1] {1}", "int64[2] {1, 2}", "uint8[1] {0}", "float {1}", "float[0] {}"),
    }
    if kind not in pools:
        return None
    length = pick([rank, max(rank - 2, 0), max(rank - 2, 0), 1, 2])
    value = (
        pick(pools[kind]) if kind == attribute.kind else f"[{', '.join(str(pick(pools[kind])) for _ in range(length))}]"
    )
    return f"{attribute.name}: {attribute.kind} = {value}"


def random_model(chance, schema):
    rank, inputs, nodes, operands, chosen = (
        chance.randrange(1, 5),
        ["float[N] line, float[M,N] matrix, float[N,2,M,?] image"],
        [],
        [],
        {},
    )
    for index in range(
        chance.randint(schema.input_counts.start, min(schema.input_counts.stop - 1, len(schema.inputs) + 2))
    ):
        parameter, name = schema.input(index), f"i{index}"
        if (parameter.optional or parameter.variadic) and chance.random() < 0.2:
            operands.append('""')
            continue
        allowed = [element for element in ELEMENTS if f"tensor({element})" in parameter.types]
        element = chosen.setdefault(parameter.constraint, chance.choice(allowed[:2] or ["float"]))
        if "seq(tensor(float))" in parameter.types and not allowed:
            parts = [random_operand(chance, f"{name}_{part}", "float", rank) for part in range(2)]
            maker = f"SequenceConstruct ({name}_0, {name}_1)" if chance.random() < 0.7 else "SequenceEmpty ()"
            parts.append((None, f"{name} = {maker}"))
        else:
            parts = [
                random_operand(chance, name, element, rank) if chance.random() < 0.95 else (None, f"{name} = x.Y ()")
            ]
        inputs += [declaration for declaration, _ in parts if declaration]
        nodes += [made for _, made in parts]
        operands.append(name)
    wanted = [attribute for attribute in schema.attributes.values() if attribute.required or chance.random() < 0.3]
    attributes = ", ".join(filter(None, (random_attribute(chance, schema, attribute, rank) for attribute in wanted)))
    count = chance.randint(max(schema.output_counts.start, 1), min(schema.output_counts.stop - 1, 4))
    callee = ".".join(filter(None, (schema.domain, schema.name))) + f" <{attributes}>" * bool(attributes)
    nodes.append(f"{', '.join(f'o{index}' for index in range(count))} = {callee} ({', '.join(operands)})")
    imports = ", ".join(f'"{domain}": {version}' for domain, version in {"": 21, schema.domain: schema.since}.items())
    body = "\n".join(nodes)
    return f"<ir_version: 10, opset_import: [{imports}]>\ng ({', '.join(inputs)}) => () {{\n{body}\n}}"


def test_every_operator_has_a_rule():
    known = {(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas_with_history()}
    assert known - registry.rules().keys() == set()


def test_options_agree_with_the_schemas():
    for domain, name in registry.rules():
        for schema in schemas.history(domain, name):
            for attribute in schema.attributes.values():
                options = attribute_values.choices(schema, attribute.name)
                if options and attribute.kind == "string" and attribute.default not in (None, "foward"):  # GRU 1's typo
                    assert attribute.default in options, (name, schema.since)


@pytest.mark.parametrize(("domain", "name"), sorted(registry.rules()))
def test_no_rule_raises(domain, name):
    chance, versions = random.Random(name), schemas.history(domain, name)
    for _ in range(ROUNDS):
        text = random_model(chance, chance.choice(versions))
        outcome = infer(parse(text)).main.outcomes[-1]
        assert [problem.message for problem in outcome.problems if problem.code == "not-checked"] == [], text
        sizes = [size for fact in outcome.outputs for size in fact.shape or () if isinstance(size, int)]
        assert min(sizes, default=0) >= 0, text
