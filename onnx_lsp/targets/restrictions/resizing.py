"""Resize and GridSample."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.problems import Blame, operand_name
from onnx_lsp.targets.kinds import Kind, Origin, Untold
from onnx_lsp.targets.restrictions.registry import Violation, refused_values, restriction
from onnx_lsp.text.syntax.spelling import listed

refused_values("resize-crop", "Resize", "coordinate_transformation_mode", "tf_crop_and_resize")
refused_values("resize-symmetric", "Resize", "coordinate_transformation_mode", "half_pixel_symmetric")
refused_values("resize-aspect-ratio", "Resize", "keep_aspect_ratio_policy", "not_larger", "not_smaller")
refused_values("resize-antialias", "Resize", "antialias", 1)


def _source(node: Kind) -> Blame:
    """Where the scales or the sizes are."""
    if node.callee.name == "Upsample" or node.opset < 11:
        return 1 if node.has(1) else "scales"
    return 3 if node.has(3) and node.fact(3).shape != (0,) else 2


def _is_scaled(node: Kind, axis: int) -> bool:
    rank, source = len(node.shape(0)), _source(node)
    axes = [each % rank for each in node.attribute("axes") or range(rank)]
    if axis not in axes:
        return False
    before: Dim = 1
    if source != 3:
        scales = node.values(source) if isinstance(source, int) else node.attribute("scales")
        after = scales[axes.index(axis)]
    elif result := node.results[0] and node.results[0].shape:
        before, after = node.shape(0)[axis], result[axis]
    else:
        raise Untold(3, f"what {operand_name(3)} holds")
    if isinstance(after, float):
        return after != 1
    if dims.same(before, after) or dims.differ(before, after):
        return dims.differ(before, after)
    raise Untold(source, f"whether {operand_name(source) if isinstance(source, int) else source} changes axis {axis}")


def _unless_it_keeps(node: Kind, *choices: tuple[int, ...]) -> Violation | None:
    """Each choice is of axes that may all stay as they are."""
    untold, scaled = None, set()
    for kept in choices:
        answers, reasons = list[bool | None](), list[Untold]()
        for axis in kept:
            try:
                answers.append(_is_scaled(node, axis))
            except Untold as error:
                answers.append(None)
                reasons.append(error)
        if all(answer is False for answer in answers):
            return None
        scaled |= {axis for axis, answer in zip(kept, answers, strict=True) if answer}
        untold = untold or (None if True in answers else reasons[0])
    if untold:
        raise untold
    if not choices:
        return Violation(node.describe(0), 0)
    source = _source(node)
    name, axes = operand_name(source) if isinstance(source, int) else f"`{source}`", [*map(str, sorted(scaled))]
    return Violation(f"{name} changes {'axes' if axes[1:] else 'axis'} {listed(axes)}", source)


@restriction("resize-linear-axes", "Resize Upsample", "interpolates linearly only along the height, width and depth")
def linear_axes(node: Kind) -> Violation | None:
    if node.attribute("mode") not in ("linear", "bilinear") or (rank := len(node.shape(0))) in (2, 3):
        return None
    return _unless_it_keeps(node, *{4: [(0, 1), (0, 3)], 5: [(0, 1)]}.get(rank, []))


@restriction("resize-cubic-axes", "Resize", "interpolates cubically only along the height and width of an image")
def cubic_axes(node: Kind) -> Violation | None:
    if node.attribute("mode") != "cubic" or (rank := len(node.shape(0))) == 2:
        return None
    return _unless_it_keeps(node, *([(0, 1), (0, 3)] if rank == 4 else []))


@restriction("resize-cubic-channels-last", "Resize", "shrinks cubically with the channels last only with `antialias`")
def cubic_channels_last(node: Kind) -> Violation | None:
    before, after = node.fact(0).shape, node.results[0] and node.results[0].shape
    if node.attribute("mode") != "cubic" or node.attribute("antialias") or not (before and after and len(before) == 4):
        return None
    is_last = dims.same(before[3], after[3]) and _shrinks(before[1:2], after[1:2])
    return Violation(f"{node.describe(0)}, and axis 1 shrinks", "mode") if is_last else None


def _shrinks(before: Shape, after: Shape) -> bool:
    return any(dims.at_most(new, old) and not dims.same(new, old) for old, new in zip(before, after, strict=True))


@restriction("resize-cubic-integers", "Resize", "interpolates integers cubically only with `antialias`")
def cubic_integers(node: Kind) -> Violation | None:
    is_plain_cubic = node.attribute("mode") == "cubic" and not node.attribute("antialias")
    return Violation(node.describe(0), 0) if is_plain_cubic and "int" in node.fact(0).element else None


@restriction("resize-leading-axes", "Resize Upsample", "cannot resize a batch, nor the channels of a volume")
def leading_axes(node: Kind) -> Violation | None:
    rank = len(node.shape(0))
    if rank not in (4, 5) or (rank, node.attribute("mode")) == (5, "cubic"):
        return None
    return _unless_it_keeps(node, (0,) if rank == 4 else (0, 1))


@restriction("resize-negative-axes", "Resize", "takes no negative `axes` for {}")
def negative_axes(node: Kind) -> Violation | None:
    axes = node.attribute("axes", ())
    return Violation(f"they are {list(axes)}", "axes") if min(axes, default=0) < 0 else None


@restriction("resize-cubic-undocumented", "Resize", "lists only the modes nearest and linear for {}")
def cubic_undocumented(node: Kind) -> Violation | None:
    return Violation("this is cubic", "mode", is_certain=False) if node.attribute("mode") == "cubic" else None


@restriction("resize-computed-partial-scales", "Resize", "takes computed scales only for all axes in their order")
def computed_partial_scales(node: Kind) -> Violation | None:
    axes = node.attribute("axes")
    if axes is None or _source(node) != 2 or node.origins[2] == Origin.WRITTEN:
        return None
    return None if axes == tuple(range(len(node.shape(0)))) else Violation(f"`axes` is {list(axes)}", "axes")


@restriction("resize-shrinking-corners", "Resize", "cannot shrink with align_corners")
def shrinking_corners(node: Kind) -> Violation | None:
    after = node.results[0] and node.results[0].shape
    if node.attribute("coordinate_transformation_mode") != "align_corners" or not after:
        return None
    return Violation("this does", "coordinate_transformation_mode") if _shrinks(node.shape(0), after) else None


@restriction("grid-sample-volume", "GridSample", "runs {} only at rank 4")
def grid_sample_volume(node: Kind) -> Violation | None:
    return Violation(node.describe(0), 0) if len(node.shape(0)) == 5 else None


@restriction("grid-sample-rank", "GridSample", "runs {} only on images and volumes")
def grid_sample_rank(node: Kind) -> Violation | None:
    return Violation(node.describe(0), 0) if len(node.shape(0)) not in (4, 5) else None


@restriction("grid-sample-cubic-volume", "GridSample", "samples cubically only at rank 4")
def grid_sample_cubic_volume(node: Kind) -> Violation | None:
    return (
        Violation(node.describe(0), "mode") if node.attribute("mode") == "cubic" and len(node.shape(0)) == 5 else None
    )


@restriction("resize-no-mode", "Resize Upsample", "needs the `mode` of {} to be written")
def no_mode(node: Kind) -> Violation | None:
    return None if node.attribute("mode") else Violation('it is left out; its default is "nearest"')


@restriction("resize-images-only", "Resize", "runs {} at rank 4, and at rank 3 only with sizes")
def images_only(node: Kind) -> Violation | None:
    rank = len(node.shape(0))
    return None if rank == 4 or (rank, _source(node)) == (3, 3) else Violation(node.describe(0), 0)
