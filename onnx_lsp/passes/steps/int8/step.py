"""The step that quantises a model as far as a threshold allows, and never makes it slower."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor, Ranges
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.float16.step import kept_in_float, never_run
from onnx_lsp.passes.steps.int8.bench import Bench, HasBench, Way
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
    layers, kept = _layers(edit.trial(raised), ranges, is_kept)

    def converted(choice: Choice) -> Model:
        return convert(Editor(raised if "computed" in choice.values() else plain, None, keep), choice)

    if layers and opsets_at(raised.top_level[0])[""] >= BY_CHANNEL:
        _quantise_each(layers, ranges, bench, partial(_objection, raised, converted, bench))
    if layers and (
        refusal := new_objection(plain, converted({layers[0]: "stored"}), bench.targets, but=[UNKNOWN_SUPPORT])
    ):
        raise OnnxLspError(f"even a weight in int8 is too much for the target: {refusal}")
    choice = _choose(edit, Search(layers, converted, bench, bench.seconds([plain])[0]), layers, bench) if layers else {}
    if left := [each.name for each in sorted(layers, key=lambda each: -each.saved_bytes) if each not in choice]:
        kept["they add too much error"] = left
    if choice:
        result = converted(choice)
        times = _times_of(before, result, bench)
        edit.side_changes.append((before, base := raised if "computed" in choice.values() else plain))
        edit.take(result)
        unname_shared_placeholders(edit, before)
        edit.notes += _notes(before, base, result, layers, choice, times)
    edit.notes += [f"in float, since {reason}: {first_few(names)}" for reason, names in kept.items()]
    edit.notes += [] if layers or kept else ["it has no large weights in float"]


def _layers(
    edit: Editor, ranges: Ranges, is_kept: Callable[[NodeHandle], bool]
) -> tuple[list[Layer], dict[str, list[str]]]:
    idle = {
        inner for node in never_run(edit.main, ranges) for inner in (node, *(n for b in node.bodies for n in b.nodes()))
    }

    def reason_to_keep(node: Node) -> str:
        return "--keep-float names them" if is_kept(node.origin) else "no sample takes their branch" * (node in idle)

    return layers_of(edit.main, reason_to_keep)


def _objection(model: Model, converted: Convert, bench: Bench, layer: Layer) -> str:
    return new_objection(model, converted({layer: "computed"}), bench.targets) if bench.targets else ""


def _quantise_each(layers: Sequence[Layer], ranges: Ranges, bench: Bench, objection: Callable[[Layer], str]) -> None:
    """Gives the layers the first int8 form of each node that the targets take, if that is faster."""
    refused = dict[tuple[str, Way], bool]()
    for number, layer in enumerate(layers):
        bench.report("Quantising and timing each layer", 100 * number // len(layers))
        for node in layer.nodes:
            for way in (way for way in WAYS.get(node.operator, ()) if not refused.get((node.operator, way))):
                model = alone(with_its_activation(node, way), ranges)
                if not (model and (found := bench.quantised(model[0], way, model[1]))):
                    break
                own = {key_of(node.results[0]): found}
                if (node.operator, way) not in refused:
                    refused[node.operator, way] = bool(objection(Layer([node], {}, own)))
                if not refused[node.operator, way]:
                    layer.quantised |= own if found.seconds[1] < (1 - _LEAST_GAIN) * found.seconds[0] else {}
                    break


def _choose(edit: Editor, search: Search, layers: Sequence[Layer], bench: Bench) -> Choice:
    computing, allowed = [each for each in layers if each.quantised], _FIRST_SHARE
    choice = search.best(allowed, computing)
    if (ways := _worth_computing(edit, choice, search.converted, bench)) is not None:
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


def _worth_computing(edit: Editor, choice: Choice, converted: Convert, bench: Bench) -> Sequence[Way] | None:
    """Returns the ways in which layers may go on computing in int8, or None for all.

    A node that is faster alone may still slow the whole down, since it parts nodes that the runtime would fuse.
    """

    def limited_to(ways: Sequence[Way]) -> Choice:
        return {layer: level if _has_only(ways, layer) else "stored" for layer, level in choice.items()}

    options: list[Sequence[Way]] = [each for each in ((), ("dynamic",)) if limited_to(each) != choice]
    if not options:
        return None
    bench.report("Timing the choices")
    models = [*(converted(limited_to(each)) for each in options), converted(choice)]
    fit = [models[0], *(each for each in models[1:] if not _is_refused(edit, models[0], each, bench))]
    times = bench.seconds(fit)
    best = next(model for model, seconds in zip(fit, times, strict=True) if seconds <= (1 + _NOISE / 2) * min(times))
    return [*options, None][models.index(best)]


def _has_only(ways: Sequence[Way], layer: Layer) -> bool:
    return all(each.way in ways for each in layer.quantised.values())


def _is_refused(edit: Editor, before: Model, after: Model, bench: Bench) -> bool:
    """Says whether a target refuses the second model only. An installed one is asked too."""

    def fails(target: str, model: Model) -> bool:
        return bool(
            edit.runner and (answer := edit.runner.answer_of(target, model, finds_nodes=False)) and answer.fault
        )

    asked = (each.spelt for each in bench.targets if not each.path)
    return bool(new_objection(before, after, bench.targets)) or any(
        fails(e, after) and not fails(e, before) for e in asked
    )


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
    yield f"{computed:,} of {counted(len(layers), 'layer')} now compute in int8"
    yield from [f"{len(choice) - computed:,} more store their weights in int8"] * (len(choice) > computed)
    stored = [layer for layer in sorted(choice, key=lambda each: -each.saved_bytes) if choice[layer] == "stored"]
    reasons: Mapping[str, list[str]] = {
        "that adds too much error": [each.name for each in stored if each.quantised],
        "no form of theirs is both possible and faster": [each.name for each in stored if not each.quantised],
    }
    yield from (f"not computed in int8, since {why}: {first_few(names)}" for why, names in reasons.items() if names)
    if base is not before:
        yield "it was simplified first" + f", and now has opset {opsets[1]}" * (opsets[0] != opsets[1])
