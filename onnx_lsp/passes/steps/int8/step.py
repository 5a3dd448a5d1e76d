"""The step that quantises a model as far as a threshold allows, and never makes it slower."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache, partial

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor, Ranges
from onnx_lsp.graph.live.graph import Graph, Node
from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.float16.step import kept_in_float, never_run
from onnx_lsp.passes.steps.int8.bench import FAILED, Bench, HasBench, Way
from onnx_lsp.passes.steps.int8.converting import Choice, convert
from onnx_lsp.passes.steps.int8.layers import WAYS, Layer, alone, key_of, layers_of, with_its_activation
from onnx_lsp.passes.steps.int8.preparing import BY_CHANNEL, new_objection, prepared
from onnx_lsp.passes.steps.int8.search import Search
from onnx_lsp.passes.steps.registry import step
from onnx_lsp.passes.steps.requirements import require_opset, require_sound
from onnx_lsp.targets.problems import UNKNOWN_SUPPORT
from onnx_lsp.text.syntax.spelling import counted, duration, first_few, size_in_words

_FIRST_OPSET = 7  # in which Mul broadcasts
_FIRST_SHARE = 0.7  # of the allowed error, since other samples will be worse than the worst that the search has seen
_RETREATS = 4
_LEAST_GAIN = 0.1  # of a node's time
_NOISE = 0.05  # two times that are closer than this are the same
_TICK = 2e-6  # seconds, by which two sessions of one tiny model may differ
_ALL_WAYS: Sequence[Way] = ("dynamic", "static", "symmetric")
Convert = Callable[[Choice], Model]


@step("int8", "Quantise to int8, as far as a threshold allows", promise="unseen")
def int8(edit: Editor, *, keep_float: Sequence[str] = ()) -> None:
    require_sound(before := edit.model)
    require_opset(before.top_level[0], _FIRST_OPSET)
    if not isinstance(edit.runner, HasBench):
        raise OnnxLspError("it chooses by running the model, so it cannot do without its proof")
    bench, is_kept = edit.runner.bench(before), kept_in_float(before, keep_float)
    bench.report("Preparing the model")
    plain, raised = prepared(edit, is_kept, bench.targets)
    ranges, keep = bench.ranges(raised), edit.keep and cache(edit.keep)  # so that no try stores a weight again
    main = edit.trial(raised).main
    named = _named(main, is_kept)
    layers, kept = _layers(main, ranges, named)

    def converted(choice: Choice) -> Model:
        return convert(Editor(raised if "computed" in choice.values() else plain, None, keep), choice)

    if layers and opsets_at(raised.top_level[0])[""] >= BY_CHANNEL:
        _quantise_each(layers, ranges, named, bench, partial(_is_refused, raised, converted, bench))
    if layers and (
        refusal := new_objection(plain, converted({layers[0]: "stored"}), bench.targets, but=[UNKNOWN_SUPPORT])
    ):
        raise OnnxLspError(f"even a weight in int8 is too much for the target: {refusal}")
    choice = _choose(edit, Search(layers, converted, bench, bench.seconds([plain])[0]), layers, bench) if layers else {}
    if left := [each.name for each in sorted(layers, key=lambda each: -each.saved_bytes) if each not in choice]:
        kept["they add too much error"] = left
        for name in bench.exact_outputs:
            edit.notes.append(f"`{name}` holds integers, and must stay equal unless `--max-error {name}=N` allows more")
    if choice:
        result = converted(choice)
        times = _times_of(before, result, bench)
        # What an earlier `--target` has said was about the model in float.
        edit.notes[:] = [note for note in edit.notes if " runs the result here, " not in note]
        edit.side_changes.append((before, base := raised if "computed" in choice.values() else plain))
        edit.take(result)
        unname_shared_placeholders(edit, before)
        edit.notes += _notes(before, base, result, layers, choice, times)
    edit.notes += [f"in float, since {reason}: {first_few(names)}" for reason, names in kept.items()]
    edit.notes += [] if layers or kept else ["it has no large weights in float"]


def _named(main: Graph, is_kept: Callable[[NodeHandle], bool]) -> set[Node]:
    """Returns the nodes of `--keep-float`, and those that make their weights, such as a Transpose."""
    named, of_constants = {node for node in main.nodes() if is_kept(node.origin)}, set[Node]()
    for node in main.nodes() if named else ():
        if all(each.is_constant or each.producer in of_constants for each in node.reads if each):
            of_constants.add(node)
    pending = list(named)
    for node in pending:
        pending += (new := {e.producer for e in node.reads if e.producer and e.producer in of_constants} - named)
        named |= new
    return named


def _layers(main: Graph, ranges: Ranges, named: Set[Node]) -> tuple[list[Layer], dict[str, list[str]]]:
    idle = list(never_run(main, ranges))
    inner = (each for node in idle for body in node.bodies for each in body.nodes())
    reasons = dict.fromkeys((*idle, *inner), "no sample takes their branch, or only a held-back one")
    reasons |= dict.fromkeys(named, "--keep-float names them")
    return layers_of(main, lambda node: reasons.get(node, ""))


def _is_refused(model: Model, converted: Convert, bench: Bench, layer: Layer) -> bool:
    """Says whether a target does not take the layer in int8, by its data or in a run."""
    if not bench.targets:
        return False
    changed = converted({layer: "computed"})
    return bool(new_objection(model, changed, bench.targets)) or FAILED in bench.errors(changed, "seen")


def _quantise_each(
    layers: Sequence[Layer], ranges: Ranges, named: Set[Node], bench: Bench, is_refused: Callable[[Layer], bool]
) -> None:
    """Gives the layers the first int8 form of each node that the targets take, if that is faster."""
    refused = dict[tuple[str, Way], bool]()
    for number, layer in enumerate(layers):
        bench.report("Quantising and timing each layer", 100 * number // len(layers))
        for node in layer.nodes:
            for way in (way for way in WAYS.get(node.operator, ()) if not refused.get((node.operator, way))):
                nodes = with_its_activation(node)
                nodes = nodes if way != "dynamic" and named.isdisjoint(nodes) else [node]
                model = alone(nodes, ranges)
                if not (model and (found := bench.quantised(model[0], way, model[1]))):
                    break
                own = {key_of(node.results[0]): found._replace(has_activation=len(nodes) > 1)}
                if (node.operator, way) not in refused:
                    refused[node.operator, way] = is_refused(Layer([node], {}, own))
                if not refused[node.operator, way]:
                    layer.quantised |= own if found.seconds[1] < (1 - _LEAST_GAIN) * found.seconds[0] else {}
                    break


def _choose(edit: Editor, search: Search, layers: Sequence[Layer], bench: Bench) -> Choice:
    computing, allowed = [each for each in layers if each.quantised], _FIRST_SHARE
    choice = search.best(allowed, computing)
    if (ways := _worth_computing(choice, search.converted, bench)) != _ALL_WAYS:
        for layer in computing:
            layer.quantised = layer.quantised if _has_only(ways, layer) else {}
        choice = search.best(allowed, computing := [each for each in computing if each.quantised])
    for retreats in range(_RETREATS + 1):
        if (worst := max(search.errors(choice, "held back"))) <= 1:
            if retreats:
                edit.notes.append(f"the held-back samples failed {counted(retreats, 'bolder choice')} before this one")
            return choice
        allowed = _FIRST_SHARE * max(search.errors(choice, "seen")) / min(worst, 10)
        choice = search.best(allowed, computing)
    raise OnnxLspError(
        "each choice failed on the held-back samples, which are too unlike the others; give more samples"
    )


def _worth_computing(choice: Choice, converted: Convert, bench: Bench) -> Sequence[Way]:
    """Returns the ways in which layers may go on computing in int8. Of two that are as fast, the fewer win.

    A node that is faster alone may still slow the whole down, since it parts nodes that the runtime would fuse.
    """
    models: dict[Sequence[Way], Model] = {}
    for ways in ((), ("dynamic",), _ALL_WAYS):
        limited: Choice = {layer: level if _has_only(ways, layer) else "stored" for layer, level in choice.items()}
        if limited != choice or ways == _ALL_WAYS:
            models[ways] = converted(limited)
    if len(models) == 1:
        return _ALL_WAYS
    bench.report("Timing the choices")
    fit = [ways for ways, model in models.items() if not ways or not new_objection(models[()], model, bench.targets)]
    times = bench.seconds([models[ways] for ways in fit])
    return next(ways for ways, seconds in zip(fit, times, strict=True) if seconds <= (1 + _NOISE / 2) * min(times))


def _has_only(ways: Sequence[Way], layer: Layer) -> bool:
    return all(each.way in ways for each in layer.quantised.values())


def _times_of(before: Model, after: Model, bench: Bench) -> tuple[float, float]:
    """Refuses a result that is slower. Other programs disturb a timing, so a bad one is made again."""
    bench.report("Timing the result")
    for _ in range(3):
        old, new = bench.seconds([before, after])
        if new <= (1 + _NOISE) * old + _TICK:
            return old, new
    raise OnnxLspError(f"the best that was found is slower than the model: {duration(new)}, against {duration(old)}")


def _notes(
    before: Model, base: Model, after: Model, layers: Sequence[Layer], choice: Choice, times: tuple[float, float]
) -> Iterator[str]:
    sizes, opsets = (
        [each.weight_bytes for each in (before, after)],
        [opsets_at(m.top_level[0])[""] for m in (before, base)],
    )
    yield f"the weights take {size_in_words(sizes[1])}, {sizes[1] / sizes[0]:.2f}x of {size_in_words(sizes[0])}"
    speed = "about the same as" if times[1] > (1 - _NOISE) * times[0] else f"{times[1] / times[0]:.2f}x of"
    yield f"a sample takes {duration(times[1])} on one thread here, {speed} {duration(times[0])}"
    computed = sum(level == "computed" for level in choice.values())
    yield f"computed in int8: {computed:,} of {counted(len(layers), 'layer')}"
    if len(choice) > computed:
        yield f"only stored in int8: {counted(len(choice) - computed, 'layer')}"
    stored = [layer for layer in sorted(choice, key=lambda each: -each.saved_bytes) if choice[layer] == "stored"]
    reasons: Mapping[str, list[str]] = {
        "that adds too much error": [each.name for each in stored if each.quantised],
        "no form of theirs is both possible and faster": [each.name for each in stored if not each.quantised],
    }
    yield from (f"not computed in int8, since {why}: {first_few(names)}" for why, names in reasons.items() if names)
    if base is not before:
        yield "it was simplified first" + (f", and now has opset {opsets[1]}" if opsets[0] != opsets[1] else "")
