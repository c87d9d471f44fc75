"""The parts that a formula's columns are products of, such as ``C(a)`` and ``log(x)``."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from designs import Floats
from linbai.formulas.transforms import FUNCTIONS

_ELEMENTARY = {"I", "abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt"}
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.operator, ast.USub, ast.Name, ast.Load, ast.Constant)
_NAMESPACE = FUNCTIONS | {"I": lambda value: value}


@dataclass(frozen=True, eq=False)
class Part:
    """Python ``code`` in the ``aliases`` of some columns, which gives ``width`` numbers a row."""

    code: str
    aliases: dict[str, str]
    width: int
    evaluate: Callable[[Mapping[str, Any]], Floats]  # it takes the columns by their aliases
    is_quick: bool = False

    @classmethod
    def of_arithmetic(cls, code: str, aliases: dict[str, str]) -> Self:
        """One that `is_arithmetic`, and so needs nothing from formulaic."""
        compiled = compile(code, "<formula>", "eval")

        def evaluate(columns: Mapping[str, Any]) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(eval(compiled, dict(_NAMESPACE), columns), float)[:, None]

        return cls(code, aliases, 1, evaluate, is_quick=True)

    @property
    def is_monomial(self) -> bool:
        """Whether each of its columns is a product of whole powers, as in ``I(a * b**2)``."""
        return _is_monomial(ast.parse(self.code, mode="eval").body)


class Column(NamedTuple):
    """``scale`` times one column from each of some parts."""

    scale: float
    places: tuple[tuple[Part, int], ...]


def is_arithmetic(code: str) -> bool:
    """Whether some code only computes a number from each row's own numbers."""
    return "column" in code and all(
        isinstance(node, _OPERATIONS)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) in _ELEMENTARY)
        for node in ast.walk(ast.parse(code, mode="eval").body)
    )


def _is_monomial(node: ast.expr) -> bool:
    match node:
        case ast.Name() | ast.Constant(int() | float()):
            return True
        case ast.BinOp(left, ast.Mult(), right):
            return _is_monomial(left) and _is_monomial(right)
        case (
            ast.BinOp(inner, ast.Pow(), ast.Constant(int()))
            | ast.BinOp(inner, ast.Div(), ast.Constant())
            | ast.Call(ast.Name("I"), [inner])
        ):
            return _is_monomial(inner)
        case ast.Call(ast.Name("poly"), arguments, options):
            return "raw=True" in map(ast.unparse, options) and all(map(_is_monomial, arguments))
    return False
