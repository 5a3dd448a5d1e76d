"""If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.graph.shapes import dims, elements
from onnx_lsp.graph.shapes.call import Call, Undecided, plainer
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, join, refine, tensor, types_conflict
from onnx_lsp.graph.shapes.localize import localize, outer_symbols
from onnx_lsp.graph.shapes.problems import AttributeName
from onnx_lsp.graph.shapes.registry import operator
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.graph.shapes.turn_counts import turn_count
from onnx_lsp.graph.shapes.turns import check_turns

_ROUNDS = 4
_DEEPEST_FIXPOINT = 4  # each level of loops multiplies the rounds


@operator("If")
def if_(node: Call) -> list[Fact]:
    _require_one_element(node, 0)
    contents = node.maybe_contents(0)
    taken = bool(contents[0]) if contents and isinstance(contents[0], int) else None
    branches = []
    for name, when in (("then_branch", True), ("else_branch", False)):
        _require_counts(node, name, inputs=0, outputs=node.output_count)
        branches.append(node.infer_body(name, (), can_run=taken in (None, when)))
    for position, (a, b) in enumerate(zip(branches[0].results, branches[1].results, strict=True)):
        if types_conflict(a, b):
            message = f"the branches of If must give the same types, but output {position + 1} is {a} and {b}"
            node.fail(message, AttributeName("then_branch"), AttributeName("else_branch"), code="type-mismatch")
    if taken is not None:
        scope = branches[not taken]
        _inherit_conditions(node, scope)
        return localize(scope.results, outer_symbols(scope), node.fresh)
    pairs = zip(*(_forget_local_sizes(scope.results, scope) for scope in branches), strict=True)
    return [refine(refine(join(a, b), a.type_only), b.type_only) for a, b in pairs]


@operator("Loop")
def loop(node: Call) -> list[Fact]:
    count = max(len(node.inputs) - 2, 0)
    if node.output_count < count:
        node.fail(f"Loop carries {count} values, so it needs at least as many results", code="wrong-arity")
    _require_counts(node, "body", inputs=2 + count, outputs=1 + node.output_count)
    _require_one_element(node, 0)
    _require_one_element(node, 1)
    counters = _declared_inputs(node, 2, ("int64", "bool"))
    start = [node.fact(2 + i).without_contents for i in range(count)]
    limit = elements.whole((node.maybe_contents(0) or (UNKNOWN,))[0])
    starts = not node.has(1) or node.maybe_contents(1) == (1,)
    never_runs = (isinstance(limit, int) and limit <= 0) or node.maybe_contents(1) == (0,)
    is_followed = not never_runs and node.body("body").depth <= _DEEPEST_FIXPOINT
    if is_followed:
        scope, carried = _fixpoint(node, counters, start)
    else:
        carried = [fact.type_only for fact in start]
        scope = _infer_checked(node, [*counters, *carried], can_run=not never_runs)
        _require_same_types(node, carried, scope.results[1:])
    keep_going, *results = _forget_local_sizes(scope.results, scope)
    if types_conflict(keep_going, tensor(None, element="bool")):
        message = f"the first output of a Loop's body is its condition, a bool, but this one is {keep_going}"
        node.fail(message, AttributeName("body"), code="type-mismatch")
    turns = 0 if never_runs else turn_count(node.inputs, scope)
    runs_to_limit = starts and dims.same(turns, dims.maximum(limit, 0))
    if is_followed and check_turns(node, scope, limit, starts=starts, runs_to_limit=runs_to_limit):
        node.infer_body("body", _inputs_of(scope, 2 + count))  # the last inference is the one that is reported
    turns = node.fresh() if turns is UNKNOWN else turns
    if never_runs:
        carried = [_either(fact, result) for fact, result in zip(start, results, strict=False)]
    elif is_followed and starts and (not node.has(0) or dims.at_most(1, limit)):
        _inherit_conditions(node, scope)
        carried = _after_a_turn(node, scope, carried, results)
    return [*carried, *(_stacked(node, result, turns, 0) for result in results[count:])]


def _after_a_turn(node: Call, scope: Scope, carried: list[Fact], results: Sequence[Fact]) -> list[Fact]:
    """The body's results, as far as another turn confirms them: tracing exporters declare one turn's shapes."""
    narrow = [refine(result, state) for result, state in zip(results, carried, strict=False)]
    if narrow == carried or scope.first_failure is not None:
        return carried
    inputs = _inputs_of(scope, 2 + len(carried))
    trial = node.infer_body("body", [*inputs[:2], *narrow])
    again = _forget_local_sizes(trial.results, trial)[1:]
    node.infer_body("body", inputs)  # the last inference is the one that is reported
    return [refine(join(a, b), state) for a, b, state in zip(narrow, again, carried, strict=False)]


def _declared_inputs(node: Call, count: int, types: Sequence[str]) -> list[Fact]:
    """The iteration number and the condition, which bodies declare as scalars or with one element."""
    facts = []
    for declaration, element in zip(node.body("body").inputs.items[:count], types, strict=True):
        type_ = declaration.type
        if type_ and (type_.kind, type_.element) not in (("tensor", element), ("tensor", "undefined")):
            message = f"Loop passes a {element} tensor as its body's input `{declaration.name}`"
            node.fail(message, AttributeName("body"), code="type-mismatch")
        has_shape = (type_ and type_.dims is not None) or (element == "bool" and node.has(1))
        if not has_shape and not node.problems:
            message = f"onnxruntime runs a Loop only if its body declares a shape, as in `{element} {declaration.name}`"
            node.warn(message, AttributeName("body"))
        facts.append(tensor((1,) * len(type_.dims) if type_ and type_.dims is not None else None, element=element))
    return facts


@operator("Scan")
def scan(node: Call) -> list[Fact]:
    batched = node.version < 9  # then operand 0 holds lengths, and everything has a batch axis in front
    operands = range(batched, len(node.inputs))
    scanned = node.attribute("num_scan_inputs")
    count = len(operands) - scanned
    if scanned < 1 or count < 0:
        node.fail(f"`num_scan_inputs` must be from 1 to {len(operands)}", "num_scan_inputs", code="attribute-value")
    if node.output_count < count:
        node.fail(f"Scan has {count} state values, so it needs at least as many results", code="wrong-arity")
    _require_counts(node, "body", inputs=len(operands), outputs=node.output_count)
    input_axes = _per_value(node, "scan_input_axes", scanned)
    output_axes = _per_value(node, "scan_output_axes", node.output_count - count)
    _require_directions(node, "directions" if batched else "scan_input_directions", scanned)
    _require_directions(node, "scan_output_directions", node.output_count - count)
    batch: Dim = UNKNOWN
    facts = [node.fact(operand).without_contents for operand in operands]
    if batched:
        for operand in operands:
            facts[operand - 1], size = _without_axis(node, facts[operand - 1], 0, operand)
            batch = node.require_equal(batch, size, "batch sizes", operand)
    length: Dim = UNKNOWN
    slices = []
    for operand, fact, axis in zip(operands[count:], facts[count:], input_axes, strict=True):
        piece, size = _without_axis(node, fact, axis, operand)
        length = node.require_equal(length, size, "lengths along the scanned axes", operand)
        slices.append(piece)
    scope = _infer_checked(node, [*facts[:count], *slices])
    _inherit_conditions(node, scope)
    outputs = _forget_local_sizes(scope.results, scope)
    _require_same_types(node, facts[:count], outputs)
    state = [_steady(node, number, *pair) for number, pair in enumerate(zip(facts[:count], outputs, strict=False), 1)]
    pieces = outputs[count:]
    results = [*state, *(_stacked(node, piece, length, axis) for piece, axis in zip(pieces, output_axes, strict=True))]
    return [_stacked(node, result, batch, 0) for result in results] if batched else results


def _steady(node: Call, number: int, before: Fact, after: Fact) -> Fact:
    """Unlike Loop's, the state of a Scan keeps its shape."""
    if before.shape is not None and after.shape is not None:
        message = f"state value {number} of Scan must keep its shape, but enters as {before} and leaves as {after}"
        if before.rank != after.rank:
            node.fail(message, AttributeName("body"))
        for a, b in zip(before.shape, after.shape, strict=True):
            node.require(Condition("equal", a, b), message, AttributeName("body"))
    return refine(before, after)


def _require_directions(node: Call, name: str, count: int) -> None:
    if not {*_per_value(node, name, count)} <= {0, 1}:
        node.fail(f"`{name}` takes 0 for forward and 1 for reverse", name, code="attribute-value")


def _per_value(node: Call, name: str, count: int) -> Sequence[int]:
    values: Sequence[int] = node.attribute(name, (0,) * count)
    if len(values) != count:
        node.fail(f"`{name}` needs {count} entries, but has {len(values)}", name, code="attribute-value")
    return values


def _without_axis(node: Call, fact: Fact, axis: int, operand: int) -> tuple[Fact, Dim]:
    if fact.shape is None:
        return fact, UNKNOWN
    axis = node.axis(axis, len(fact.shape), operand)
    return fact.replace(shape=fact.shape[:axis] + fact.shape[axis + 1 :]), fact.shape[axis]


def _stacked(node: Call, piece: Fact, length: Dim, axis: int) -> Fact:
    if piece.kind not in ("", "tensor"):
        node.fail(f"{node.operator} can stack only tensors, not {piece}", AttributeName("body"), code="type-mismatch")
    if piece.shape is None:
        return tensor(None, element=piece.element)
    axis = node.axis(axis, len(piece.shape) + 1, "scan_output_axes")
    return tensor((*piece.shape[:axis], length, *piece.shape[axis:]), element=piece.element)


@operator("SequenceMap")
def sequence_map(node: Call) -> list[Fact]:
    _require_counts(node, "body", inputs=len(node.inputs), outputs=node.output_count)
    operands = [node.fact(index) for index in range(len(node.inputs))]
    length: Dim = UNKNOWN
    for index, fact in enumerate(operands):
        if fact.kind == "seq":
            message = f"SequenceMap needs sequences of one length, but {node.name(index)} has another"
            node.require(Condition("equal", length, fact.length), message, index)
            length = plainer(length, fact.length)
    members = [(fact.inner or ANYTHING) if fact.kind == "seq" else fact for fact in operands]
    scope = _infer_checked(node, members)
    return [Fact("seq", inner=result, length=length) for result in _forget_local_sizes(scope.results, scope)]


def _require_one_element(node: Call, operand: int) -> None:
    if (shape := node.maybe_shape(operand)) is not None:
        message = f"{node.operator} needs one element in {node.role(operand)}, but {node.describe(operand)}"
        node.require(Condition("equal", dims.product(shape), 1), message, operand)


def _require_counts(node: Call, name: str, *, inputs: int, outputs: int) -> None:
    body = node.body(name)
    if any(item.broken for item in (*body.inputs, *body.outputs)):
        raise Undecided
    initialized = {value.name for value in (*body.inputs, *body.values) if value.tensor}
    if len(body.inputs) != inputs and sum(given.name not in initialized for given in body.inputs) != inputs:
        message = f"{node.operator} passes {inputs} inputs to `{name}`, which takes {len(body.inputs)}"
        node.fail(message, AttributeName(name), code="wrong-arity")
    if len(body.outputs) != outputs:
        message = f"this {node.operator} needs {outputs} outputs from `{name}`, which gives {len(body.outputs)}"
        node.fail(message, AttributeName(name), code="wrong-arity")


def _infer_checked(node: Call, inputs: Sequence[Fact], *, can_run: bool = True) -> Scope:
    """Declared numbers fill in what the operands leave open. A declared name may be another size on each run."""
    declared = node.declared_inputs("body")
    refined = []
    for (name, claim), fact in zip(declared, inputs, strict=False):
        if types_conflict(claim, fact):
            message = f"the body declares `{name}` as {claim}, but {node.operator} passes {fact}"
            node.fail(message, AttributeName("body"), code="type-mismatch")
        refined.append(refine(fact, claim.substitute(lambda _: UNKNOWN)))
    return node.infer_body("body", refined, can_run=can_run)


def _fixpoint(node: Call, counters: list[Fact], start: list[Fact]) -> tuple[Scope, list[Fact]]:
    """A Loop's body and the carried facts, widened until they hold in every iteration."""
    scope = _infer_checked(node, [*counters, *start])
    state = _inputs_of(scope, 2 + len(start))[2:]
    rounds = _ROUNDS
    while True:
        results = _forget_local_sizes(scope.results, scope)[1:]
        _require_same_types(node, state, results)
        wider = [refine(join(before, after), before.type_only) for before, after in zip(state, results, strict=False)]
        is_steady = wider == state
        # An error under these facts is real, and wider ones would hide it.
        is_last = is_steady or scope.first_failure is not None
        state = wider if is_steady or (rounds and not is_last) else [fact.type_only for fact in wider]
        if is_last:
            return scope, [_either(a, b) for a, b in zip(state, results, strict=False)]
        rounds = max(rounds - 1, 0)
        scope = node.infer_body("body", [*counters, *state])


def _inputs_of(scope: Scope, count: int) -> list[Fact]:
    return [scope.initial[given.name] or ANYTHING for given in scope.graph.inputs.items[:count]]


def _require_same_types(node: Call, state: Sequence[Fact], results: Sequence[Fact]) -> None:
    for number, (before, after) in enumerate(zip(state, results, strict=False), 1):
        if types_conflict(before, after) and "optional" not in (before.kind, after.kind):
            message = f"carried value {number} enters the body as {before}, but leaves it as {after}"
            node.fail(message, AttributeName("body"), code="type-mismatch")


def _inherit_conditions(node: Call, scope: Scope) -> None:
    """Takes over the conditions of a body that is sure to run."""
    outer = outer_symbols(scope)
    node.conditions += [condition for condition in scope.conditions if condition.symbols <= outer]


def _either(state: Fact, result: Fact) -> Fact:
    """A carried optional may leave the loop as the value in it."""
    return result.type_only if result.kind and result.kind != state.kind else state


def _forget_local_sizes(results: Sequence[Fact], scope: Scope) -> list[Fact]:
    """A size made inside a body may be another on each run of it."""
    return [fact.without_contents for fact in localize(results, outer_symbols(scope), lambda _: UNKNOWN)]
