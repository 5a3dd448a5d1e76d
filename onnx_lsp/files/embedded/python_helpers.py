"""The Python code that gets hold of a model, and so may complete it."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Iterator
from functools import cache

from onnx_lsp.files.embedded.completed_models import excused_by
from onnx_lsp.files.embedded.python_modules import Function, Module, Variable, targets_of

_FOLLOWED = 200  # expressions for each model
_PARTS = {"graph", "initializer", "initializers"}  # through which a model can be added to
_ADD_NOTHING = {*sys.stdlib_module_names, *dir(builtins), "google", "numpy", "pytest"}


class Excuses:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._in_code_of = cache(lambda scope: excused_by(module.code_of(scope)))

    def of(self, model: ast.expr) -> frozenset[str]:
        """The rules to leave out, for an expression that gives a model or its text."""
        holders, excused = [model], set[str]()
        for holder in holders:
            excused |= self._in_code_of(self._module.scope(holder))
            if (call := self._call_taking(holder)) and self._is_out_of_sight(call):
                excused.add("undefined-name")
            holders += [each for each in self._next_holders(holder) if each not in holders][: _FOLLOWED - len(holders)]
        return frozenset(excused)

    def _call_taking(self, value: ast.expr) -> ast.Call | None:
        parent = self._module.parents[value]
        call = self._module.parents[parent] if isinstance(parent, ast.keyword) else parent
        return call if isinstance(call, ast.Call) and call.func is not value else None

    def _is_library(self, call: ast.Call) -> bool:
        """onnx's packages, Python's own and assertions add nothing that the text around the call would not show."""
        name = self._module.full_name(call.func)
        package, own = name.partition(".")[0], name.rpartition(".")[2]
        return package.startswith("onnx") or package in _ADD_NOTHING or own.startswith(("assert", "parse_"))

    def _helpers(self, call: ast.Call) -> list[Function]:
        """The functions of this file that the call may mean."""
        name = self._module.full_name(call.func)
        return [] if name.startswith("onnx") else self._module.functions.get(name.rpartition(".")[2], [])

    def _is_out_of_sight(self, call: ast.Call) -> bool:
        return not self._is_library(call) and not self._helpers(call)

    def _next_holders(self, value: ast.expr) -> Iterator[ast.expr]:
        module, parent = self._module, self._module.parents[value]
        if call := self._call_taking(value):
            yield call  # it may give the model in another form
            for helper in self._helpers(call):
                yield from self._uses_in(helper, call, value)
        elif isinstance(parent, ast.Attribute) and parent.attr in _PARTS:
            yield parent
        elif isinstance(parent, ast.Return) and isinstance(maker := module.scope(parent), Function):
            calls = (module.parents[mention] for mention in module.variables.get(maker.name, ()))
            yield from (each for each in calls if isinstance(each, ast.Call) and maker in self._helpers(each))
        for target in targets_of(parent):
            yield from (each for each in module.later_mentions(target, parent) if isinstance(each.ctx, ast.Load))

    def _uses_in(self, helper: Function, call: ast.Call, argument: ast.expr) -> Iterator[Variable]:
        """Yields the uses of the helper's parameter that takes the argument."""
        signature = helper.args
        names = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        if names[:1] in (["self"], ["cls"]) and isinstance(call.func, ast.Attribute):
            del names[0]
        rest = signature.vararg.arg if signature.vararg else None
        if argument in call.args:
            name = next(iter(names[call.args.index(argument) :]), rest)
        else:
            name = next(each.arg for each in call.keywords if each.value is argument)
        mentions = self._module.variables.get(name or "", ())
        yield from (each for each in mentions if isinstance(each, ast.Name) and self._module.scope(each) is helper)
