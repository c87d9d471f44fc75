"""formulaic's parser, taught any column name, R's spellings, and when to give up."""

import ast
import re
from collections.abc import Iterable, MutableMapping
from functools import reduce
from operator import mul
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Operator, OrderedSet, Term, Token

from designs import MAX_COLUMNS
from linbai.formulas.r_code import as_in_r
from linbai.formulas.transforms import SUMMARIES, check_known

_WORD = re.compile(
    r"""`(?P<quoted>[^`]+)`
      | \bQ\(\s*(?P<mark>["'])(?P<patsy>.+?)(?P=mark)\s*\)
      | "[^"]*" | '[^']*' | \^ | &+ | \|+ | !(?!=) | \b(?:splines|stats|base)::
      | (?<![\w.])(?P<name>[^\W\d][\w.]*)(?P<call>\s*\(|\s*=(?!=))?""",
    re.VERBOSE,
)
# Python's words bind as loosely as R's signs do, and its own & and | more tightly.
_SIGNS = {"^": "**", "&": " and ", "|": " or ", "!": " not "}
_NOT_COLUMNS = re.compile(r"(np|contr)\..*|True|False|None|and|or|not|in|if|else")
_CONTRASTS = re.compile(r"Treatment|Sum|Helmert|Diff|Poly")
_ALIAS = re.compile(r"column(\d+)_")
_MOST_TERMS = 2 * MAX_COLUMNS  # on the way to a model, since some may be subtracted later


class Names:
    """Columns under aliases, so that one may be called ``yield``, ``C`` or ``log``.

    formulaic hands a call to Python as it stands, and has no hook for its names. So `python` adapts
    the inside of calls, and nothing else in a formula is rewritten.
    """

    def __init__(self) -> None:
        self.columns: list[str] = []
        self._shown: dict[str, str] = {}

    def alias(self, column: str) -> str:
        """The name that formulaic knows a column by."""
        if column not in self.columns:
            self.columns.append(column)
        return f"column{self.columns.index(column)}_"

    def named_in(self, code: str) -> list[str]:
        """The columns that some aliased code uses, in the order in which they were first met."""
        return [self.columns[at] for at in sorted({int(at) for at in _ALIAS.findall(code)})]

    def restore(self, code: str) -> str:
        """Aliased code as its user would write it."""
        for inner in sorted(self._shown, key=len, reverse=True):
            code = code.replace(inner, self._shown[inner])
        return _ALIAS.sub(
            lambda alias: self.columns[int(alias[1])], re.sub(r"\bas_(?=\w+\()", "as.", code)
        )

    def spell(self, code: str) -> str:
        """A call or sum from a formula, in Python's spelling."""
        return _WORD.sub(self._translate, code).strip()

    def python(self, code: str) -> str:
        """`spell`, with R's meaning, for a term of the right side."""
        shown = ast.unparse(ast.parse(self.spell(code), mode="eval"))
        if (meant := as_in_r(shown, is_term=True)) != shown:
            self._shown[meant] = shown
        return meant

    def _translate(self, word: re.Match[str]) -> str:
        name, before = word["name"], word.string[: word.start()].rstrip()
        if column := word["quoted"] or word["patsy"]:
            return self.alias(column)
        if word[0] in ("&&", "||"):
            raise FormulaicError(f"{word[0]} is for single values; for columns, write {word[0][0]}")
        if name is None:  # a sign, an R package or a string
            return "" if word[0].endswith("::") else _SIGNS.get(word[0][0], word[0])
        if _NOT_COLUMNS.fullmatch(name) or (_CONTRASTS.fullmatch(name) and before.endswith(",")):
            return word[0]
        if word["call"]:
            owner, _, method = name.rpartition(".")
            if owner and method in SUMMARIES:
                return f"{self.alias(owner)}.{method}{word['call']}"
            spelt = name.replace(".", "_")
            if word["call"].endswith("("):
                check_known(name, spelt)
            return spelt + word["call"]
        if name == "Inf":
            return "np.inf"
        is_option = before.endswith("=") and before[-2:] not in ("==", "<=", ">=", "!=")
        if name in ("TRUE", "FALSE") or (name in ("T", "F") and is_option):
            return str(name[0] == "T")
        return self.alias(name)


class _Operators(DefaultOperatorResolver):
    """The usual products, which note a factor that meets itself and stop at the size limit."""

    def __init__(self) -> None:
        super().__init__()
        self.repeated: dict[str, int] = {}  # each such factor, and the power that was written

    @property
    def operators(self) -> list[Operator]:
        own = {
            "*": (200, "left", lambda left, right: left | right | self._product(left, right)),
            ":": (300, "left", self._product),
            "in": (250, "left", self._within),
            "**": (500, "right", self._power),
            "^": (500, "right", self._power),
        }
        return [operator for operator in super().operators if operator.symbol not in own] + [
            Operator(symbol, arity=2, precedence=rank, associativity=side, to_terms=to_terms)
            for symbol, (rank, side, to_terms) in own.items()
        ]

    def _product(self, left: OrderedSet, right: OrderedSet, power: int = 2) -> OrderedSet:
        products: dict[Term, None] = {}
        for first in left:
            for second in right:
                products[first * second] = None
                # In (a + b)*(a + b) nobody means the squares.
                if min(len(left), len(right)) == 1:
                    for factor in set(first.factors) & set(second.factors):
                        self.repeated[factor.expr] = power
            if len(products) > _MOST_TERMS:
                raise ValueError(
                    f"The model has over {_MOST_TERMS:,} terms, past the size limit of "
                    f"{MAX_COLUMNS:,} columns. Leave out the higher interactions."
                )
        return OrderedSet(products)

    def _within(self, inner: OrderedSet, outer: OrderedSet) -> OrderedSet:
        """R's %in%. formulaic's own also adds the outer terms."""
        return self._product(inner, OrderedSet([reduce(mul, outer)]))

    def _power(self, base: OrderedSet, exponent: OrderedSet) -> OrderedSet:
        """One product at a time: formulaic's own lists all the nᵏ tuples first."""
        written = ":".join(map(str, exponent))
        if not written.isdigit() or int(written) < 1:
            raise FormulaicError(
                "a power outside I() must be a whole number from 1 up; for a power of a number, "
                "write I(x**0.5)"
            )
        result = base
        for _ in range(min(int(written), max(len(base), 2)) - 1):
            result = self._product(result, base, int(written))
        return result


class Parser(DefaultFormulaParser):
    """Parses a formula's right side into terms whose factors use the aliases of ``names``."""

    def __init__(self, names: Names) -> None:
        self._names, self._operators = names, _Operators()
        super().__init__(operator_resolver=self._operators)

    @property
    def repeated(self) -> dict[str, int]:
        """The factors that were multiplied by themselves, which a formula silently ignores."""
        return self._operators.repeated

    def get_tokens_from_formula(
        self, formula: str, *, context: MutableMapping[str, Any]
    ) -> Iterable[Token]:
        tokens = list(tokenize(formula))
        _refuse_stray_random_terms(tokens)
        # R's packages, as in splines::ns, are left out.
        marks = {at for at, token in enumerate(tokens) if token.token == "::"}
        tokens = [token for at, token in enumerate(tokens) if not marks & {at, at + 1}]
        return super().get_tokens_from_formula(" ".join(map(self._spell, tokens)), context=context)

    def _spell(self, token: Token) -> str:
        if token.kind is Token.Kind.NAME:
            return self._names.alias(token.token)
        if token.kind is Token.Kind.PYTHON:
            code = self._names.python(token.token)
            is_call = re.fullmatch(r"[\w.]+\(.*\)", code) and "{" in code
            return code if is_call or _ALIAS.fullmatch(code) else f"{{{code}}}"
        is_worded = token.kind is Token.Kind.OPERATOR and token.token.isalpha()
        return f"%{token.token}%" if is_worded else token.token


def split_sides(formula: str) -> tuple[str, str]:
    """The text before and after the tilde. Without one, it is all on the right."""
    for token in tokenize(formula):
        if token.kind is Token.Kind.OPERATOR and "~" in token.token:
            at = formula.index("~", token.source_start)
            return formula[:at], formula[at + 1 :]
    return "", formula


def is_code(factor: Factor) -> bool:
    """Whether a factor is computed, rather than a column or a constant."""
    return factor.eval_method is Factor.EvalMethod.PYTHON


def _refuse_stray_random_terms(tokens: list[Token]) -> None:
    """Those that were written properly have been taken out of the formula by now."""
    if any(
        token.token.startswith("Error(")
        or (token.kind is Token.Kind.OPERATOR and "|" in token.token)
        for token in tokens
    ):
        raise ValueError(
            "A random term must be added to the formula by itself, in brackets, as in "
            "'y ~ a + (1|site)' or 'y ~ a + Error(rep/a)'."
        )
