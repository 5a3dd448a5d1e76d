"""A node against its schema: operand and result counts, attributes, and type constraints."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from onnx_lsp.graph.shapes import attribute_values
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, from_schema_type
from onnx_lsp.graph.shapes.problems import AttributeName, Problem, Result, operand_name
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Parameter, Schema
from onnx_lsp.text.syntax.spelling import counted, nearest
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES, quote
from onnx_lsp.text.syntax.tree import Attribute, Operation

_UNBOUNDED = 1 << 30


def arity_problems(schema: Schema, inputs: Sequence[Fact | None], outputs: Sequence[str]) -> Iterator[Problem]:
    if len(inputs) not in schema.input_counts:
        names = ", ".join(p.name + ("…" if p.variadic else "") + ("?" if p.optional else "") for p in schema.inputs)
        message = f"{schema.name} takes {_counted(schema.input_counts, 'operand')}" + (f" ({names})" if names else "")
        surplus = len(inputs) >= schema.input_counts.stop
        problem = Problem(
            "wrong-arity", f"{message}, but has {len(inputs)}", (schema.input_counts.stop - 1,) if surplus else ()
        )
        yield _at_a_later_opset(problem, schema, len(inputs)) if surplus else problem
    else:
        for index, fact in enumerate(inputs):
            if fact is None and (parameter := schema.input(index)) and not (parameter.optional or parameter.variadic):
                yield Problem("wrong-arity", f"{schema.name} cannot do without its operand {parameter.name}", (index,))
    if len(outputs) not in schema.output_counts:
        message = f"{schema.name} gives {_counted(schema.output_counts, 'result')}, not {len(outputs)}"
        surplus = len(outputs) >= schema.output_counts.stop
        if surplus and not outputs[0]:
            yield Problem("wrong-arity", f"{message}; a comma between nodes counts as a result", (Result(0),))
        else:
            yield Problem("wrong-arity", message, (Result(schema.output_counts.stop - 1),) if surplus else ())
    else:
        for index, name in enumerate(outputs):
            if not name and (parameter := schema.output(index)) and not (parameter.optional or parameter.variadic):
                yield Problem("wrong-arity", f"{schema.name} needs a name for its result {parameter.name}")


def _at_a_later_opset(problem: Problem, schema: Schema, count: int) -> Problem:
    for newer in reversed(schemas.history(schema.domain, schema.name)):
        if newer.since > schema.since and count in newer.input_counts:
            moved = next((parameter.name for parameter in newer.inputs if parameter.name in schema.attributes), None)
            hint = (
                f"before opset {newer.since}, `{moved}` is an attribute"
                if moved
                else f"opset {newer.since} allows that"
            )
            return problem._replace(message=f"{problem.message}; {hint}", opset=newer.since)
    return problem


def _counted(counts: range, noun: str) -> str:
    low, high = counts.start, counts.stop - 1
    if high >= _UNBOUNDED:
        return f"at least {counted(low, noun)}"
    return counted(low, noun) if low == high else f"{low} to {high} {noun}s"


def attribute_problems(schema: Schema, operation: Operation) -> Iterator[Problem]:
    written = {attribute.name for attribute in operation.attributes}
    meant = set()
    for attribute in operation.attributes:
        known = schema.attributes.get(attribute.name)
        if known is not None:
            if problem := kind_problem(schema.name, attribute, known.kind) or value_problem(schema, attribute):
                yield problem
        elif not attribute.name.startswith("__"):  # onnx leaves such names to tools
            problem = _unknown_attribute(schema, attribute.name, written)
            meant.add(problem.suggestion)
            yield problem._replace(code="ignored-attribute", is_error=False) if schema.allows_any_attribute else problem
    for name, known in schema.attributes.items():
        if known.required and name not in written and name not in meant:
            yield Problem("missing-attribute", f"{schema.name} needs the attribute `{name}`, of type `{known.kind}`")


def kind_problem(callee: str, attribute: Attribute, wanted: str) -> Problem | None:
    if attribute.kind == wanted or not attribute.kind:
        return None
    message = f"`{attribute.name}` of {callee} is of type `{wanted}`, not `{attribute.kind}`"
    numbers = [value for value in attribute.values if isinstance(value, int | float)]
    suggestion = None
    if numbers and not attribute.annotation and wanted.removesuffix("s") in ("int", "float"):
        fits = wanted.startswith("float") or all(float(number).is_integer() for number in numbers)
        if fits and (wanted.endswith("s") or len(numbers) == 1):
            text = ", ".join(str(float(n) if wanted.startswith("float") else int(n)) for n in numbers)
            suggestion = f"[{text}]" if wanted.endswith("s") else text
            message += f"; write {suggestion}" if len(suggestion) < 40 else ""
    elif attribute.kind == "type_proto" and wanted == "int" and not attribute.annotation:
        element = getattr(attribute.values[0], "element", "")
        suggestion = str(ELEMENT_TYPES[element]) if element else None
        message += f"; `{element}` is written {suggestion}" if element else ""
    return Problem("attribute-type", message, (attribute.name,), suggestion)


def value_problem(schema: Schema, attribute: Attribute) -> Problem | None:
    """A string that is none of the attribute's options, or a number that is no element type."""
    name = attribute.name
    options, is_type = attribute_values.choices(schema, name), attribute_values.is_element_type(schema, name)
    for value in attribute.values if (options or is_type) and attribute.reference is None else ():
        guess = None
        if isinstance(value, str) and not attribute_values.is_choice(schema, name, value):
            guess = None if attribute.is_list else nearest(value, options)
            message = f"`{name}` of {schema.name} takes {', '.join(map(quote, options))}, not {quote(value)}"
        elif isinstance(value, int) and value != schema.attributes[name].default and not 0 < value < len(ELEMENT_TYPES):
            message = f"`{name}` is an element type, such as 1 for float, but none has the number {value}"
        else:
            continue
        runs = attribute_values.runs_anyway(schema, name, value)
        return Problem("beyond-spec" if runs else "attribute-value", message, (name,), guess and quote(guess), not runs)
    return None


def _unknown_attribute(schema: Schema, name: str, written: set[str]) -> Problem:
    message, guess, later = f"{schema.name} has no attribute `{name}`", None, None
    versions = schemas.history(schema.domain, schema.name)
    having = [other.since for other in versions if name in other.attributes]
    if having and max(having) < schema.since:
        dropped = min(other.since for other in versions if other.since > max(having))
        is_operand = any(parameter.name == name for parameter in schema.inputs)
        message += f"; from opset {dropped} on it is an operand" if is_operand else f"; opset {dropped} dropped it"
    elif having:
        later = min(since for since in having if since > schema.since)
        message += f" before opset {later}"
    elif guess := nearest(name, schema.attributes.keys() - written):
        message += f"; did you mean `{guess}`?"
    elif schema.attributes:
        message += f"; it has {', '.join(f'`{other}`' for other in schema.attributes)}"
    return Problem("unknown-attribute", message, (AttributeName(name),), guess, opset=later)


def result_types(schema: Schema, inputs: Sequence[Fact | None], count: int) -> tuple[list[Fact], list[Problem]]:
    """What the type constraints say about each result, and how the operands break them."""
    first_with: dict[str, int] = {}
    spoilt: dict[str, Problem] = {}
    for index, fact in enumerate(inputs):
        parameter = schema.input(index)
        if fact is None or parameter is None or parameter.constraint in spoilt:
            continue
        if not allows(parameter, fact):
            message = (
                f"{schema.name} takes {listed(parameter.types)} as {parameter.name}, but {operand_name(index)} is "
            )
            spoilt[parameter.constraint] = _refused_type(f"{message}{fact}", schema, index, fact)
        elif fact.schema_type and (parameter.homogeneous or not parameter.variadic):
            first = first_with.setdefault(parameter.constraint, index)
            other = inputs[first] or ANYTHING
            if other.schema_type != fact.schema_type:
                message = (
                    f"{schema.name} needs {operand_name(first)} and {operand_name(index)} to have one element type, "
                    f"but they are {other} and {fact}"
                )
                spoilt[parameter.constraint] = Problem("type-mismatch", message, (first, index))
    results = []
    for parameter in map(schema.output, range(count)):
        if parameter is None or not parameter.types:
            results.append(ANYTHING)
        elif parameter.constraint in first_with and parameter.constraint not in spoilt and parameter.homogeneous:
            results.append((inputs[first_with[parameter.constraint]] or ANYTHING).type_only)
        elif len(parameter.types) == 1:
            results.append(from_schema_type(next(iter(parameter.types))))
        else:
            results.append(Fact("tensor") if all(t.startswith("tensor") for t in parameter.types) else ANYTHING)
    return results, list(spoilt.values())


def allows(parameter: Parameter, fact: Fact) -> bool:
    if not parameter.types or not fact.kind or fact.kind == "opaque":
        return True
    if type_ := fact.schema_type:
        return type_ in parameter.types
    return any(type_.startswith(f"{fact.kind}(") for type_ in parameter.types)


def _refused_type(message: str, schema: Schema, index: int, fact: Fact) -> Problem:
    for newer in reversed(schemas.history(schema.domain, schema.name)):
        if newer.since > schema.since and (parameter := newer.input(index)) and allows(parameter, fact):
            return Problem("type-mismatch", f"{message}, which needs opset {newer.since}", (index,), opset=newer.since)
    return Problem("type-mismatch", message, (index,))


def listed(types: Iterable[str]) -> str:
    """Allowed types, shortly, as the text format spells them."""
    facts = sorted(
        map(from_schema_type, types), key=lambda f: (f.kind != "tensor", ELEMENT_TYPES.get(f.element, 0), str(f))
    )
    names = [str(fact).replace("[]", "") for fact in facts]
    if len(names) > 12:
        return f"{', '.join(names[:8])} or one of {len(names) - 8} more types"
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
