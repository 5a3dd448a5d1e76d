"""What only some builds of onnxruntime-web have against a node, for a user who has not said which one ships."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from onnx_lsp.targets.catalog import Target, target_named
from onnx_lsp.targets.problems import REFUSALS, TargetProblem


def builds_of(target: Target) -> list[Target]:
    return [target_named(f"{name}=={target.release}") for name in target.builds]


def across_builds(target: Target, problems_on: Callable[[Target], list[TargetProblem]]) -> Iterator[TargetProblem]:
    """Yields the target's own problems, and each other one of a build as no more than a doubt."""
    own, by_build = problems_on(target), {build: problems_on(build) for build in builds_of(target)}
    spared = [build.name for build, problems in by_build.items() if not _refuses(problems)]
    for problem in own:
        aside = f"; that is WebAssembly, so try the target {' or '.join(spared)}"
        yield problem._replace(message=problem.message + aside) if spared and problem.code in REFUSALS else problem
    others = (problem for problems in by_build.values() for problem in problems if problem not in own)
    for problem in () if _refuses(own) else dict.fromkeys(others):
        builds = [build for build, problems in by_build.items() if problem in problems]
        modules = " and ".join(f"`{build.module}`" for build in builds)
        where = "in both builds with WebGPU" if builds[1:] else f"in the build that a page imports as {modules}"
        if problem.code in REFUSALS:
            names = " and ".join(build.name for build in builds)
            yield problem.as_doubt(f"that is so {where}, so choose your build's target: it is refused by {names}")
        else:
            yield problem._replace(message=f"{problem.message}; that is so {where}")


def _refuses(problems: list[TargetProblem]) -> bool:
    return any(problem.code in REFUSALS for problem in problems)
