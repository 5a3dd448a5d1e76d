"""Sizes to and from text: Python expressions over dimension names."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Callable
from functools import lru_cache

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import (
    UNKNOWN,
    Atom,
    Dim,
    Expr,
    Monomial,
    Opaque,
    Symbol,
    from_atom,
    lone_atom,
    plain_sum,
)
from onnx_lsp.text.syntax.tokens import is_identifier, quote

_LONGEST_EXPRESSION = 400
_FUNCTIONS: dict[str, Callable[..., Dim]] = {"min": dims.minimum, "max": dims.maximum}


def is_nameable(dim: Dim) -> bool:
    """Whether it can be shown as anything but `?`."""
    return isinstance(dim, int) or (dim is not UNKNOWN and all(s.kind != "anonymous" for s in dim.symbols))


@lru_cache(maxsize=1 << 14)
def show(dim: Dim) -> str:
    if isinstance(dim, int):
        return str(dim)
    if not is_nameable(dim):
        return "?"
    if remainder := _as_remainder(dim):
        return remainder
    quotient = next(iter(dim.terms))[0]
    constant = dim.terms.get((), 0)
    if constant < 0 and _is_quotient(quotient) and plain_sum(dim, -constant) == from_atom(quotient):
        assert isinstance(quotient, Opaque)
        dividend, divisor = quotient.arguments
        if isinstance(divisor, int):  # (h + 1) // 2 - 1 reads better as (h - 1) // 2
            return f"{_grouped(plain_sum(dividend, constant * divisor))} // {divisor}"
    text = ""
    for monomial, factor in sorted(dim.terms.items(), key=lambda term: term[1] < 0):
        term = _show_term(monomial, abs(factor), guarded=factor < 0 and not text)
        text += f" {'-' if factor < 0 else '+'} {term}" if text else ("-" if factor < 0 else "") + term
    return text


def _as_remainder(dim: Expr) -> str | None:
    for monomial in dim.terms:
        for atom in monomial:
            if isinstance(atom, Opaque) and atom.function == "//":
                dividend, divisor = atom.arguments
                if plain_sum(dividend, from_atom(atom) * divisor, -1) == dim:
                    return f"{_grouped(dividend)} % {_grouped(divisor)}"
    return None


def _is_quotient(atom: Atom | None) -> bool:
    return isinstance(atom, Opaque) and atom.function == "//"


def _show_term(monomial: Monomial, factor: int, *, guarded: bool) -> str:
    parts = [str(factor)] if factor != 1 or not monomial else []
    alone = len(monomial) == 1 and not parts and not guarded
    parts += [f"({_show_atom(atom)})" if _is_quotient(atom) and not alone else _show_atom(atom) for atom in monomial]
    return " * ".join(parts)


def _show_atom(atom: Atom) -> str:
    if isinstance(atom, Symbol):
        return atom.name if is_identifier(atom.name) else quote(atom.name)
    if atom.function == "//":
        return " // ".join(map(_grouped, atom.arguments))
    return f"{atom.function}({', '.join(map(show, atom.arguments))})"


def _grouped(dim: Dim) -> str:
    atom = lone_atom(dim)
    return show(dim) if isinstance(dim, int) or (atom and not _is_quotient(atom)) else f"({show(dim)})"


def to_json(dim: Dim) -> int | str | None:
    return dim if isinstance(dim, int) else show(dim) if is_nameable(dim) else None


def to_declared(dim: Dim) -> int | str | None:
    """The dim as a declared type holds it: a name stands for itself, with no quotes around it."""
    atom = lone_atom(dim)
    if not isinstance(atom, Symbol) or not is_nameable(dim):
        return to_json(dim)
    return atom.name


class _NotAnExpressionError(Exception):
    pass


def parse(text: str, value_of: Callable[[str], Dim | None]) -> Dim | None:
    """A quoted dimension name as an expression. None unless `value_of` knows every name in it.

    That is what tells the difference `total - past` from the name `batch-size`.
    """
    if len(text) > _LONGEST_EXPRESSION or keyword.iskeyword(text):
        return None
    try:
        return _evaluate(ast.parse(text.strip(), mode="eval").body, value_of)
    except (SyntaxError, ValueError, RecursionError, _NotAnExpressionError):
        return None


def _evaluate(node: ast.expr, value_of: Callable[[str], Dim | None]) -> Dim:
    def of(child: ast.expr) -> Dim:
        return _evaluate(child, value_of)

    match node:
        case ast.Name(name) | ast.Constant(str(name)) if (value := value_of(name)) is not None:
            return value
        case ast.Constant(int(number)) if not isinstance(number, bool) and number < 1 << 63:
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -of(operand)
        case ast.BinOp(left, ast.Add(), right):
            return dims.add(of(left), of(right))
        case ast.BinOp(left, ast.Sub(), right):
            return dims.add(of(left), -of(right))
        case ast.BinOp(left, ast.Mult(), right):
            return dims.product((of(left), of(right)))
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if 0 <= power <= 8:
            return dims.product([of(left)] * power)
        case ast.BinOp(left, ast.FloorDiv(), right) | ast.Call(ast.Name("floor"), [ast.BinOp(left, ast.Div(), right)]):
            return dims.floor_divide(of(left), of(right))
        case ast.Call(ast.Name("ceil" | "ceiling"), [ast.BinOp(left, ast.Div(), right)]):
            return dims.ceil_divide(of(left), of(right))
        case ast.BinOp(left, ast.Mod(), right) | ast.Call(ast.Name("Mod" | "PythonMod"), [left, right]):
            dividend, divisor = of(left), of(right)
            return dividend - divisor * dims.floor_divide(dividend, divisor)
        case ast.Call(ast.Name(function), [_, *_] as arguments) if function.lower() in _FUNCTIONS:
            return _FUNCTIONS[function.lower()](*map(of, arguments))
    raise _NotAnExpressionError
