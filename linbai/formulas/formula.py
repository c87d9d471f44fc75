"""Model formulas. The one that a user types is theirs to trust: formulaic runs it as Python.

Text from a table never is. A column's name reaches formulaic only as an alias.
"""

import ast
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Term

from designs import Floats, check_size
from linbai.formulas.parser import Names, Parser, is_code, split_sides
from linbai.formulas.parts import Column, Part, is_arithmetic
from linbai.formulas.r_code import as_in_r
from linbai.formulas.transforms import FUNCTIONS, LABELLING

_LONGEST = 100_000  # characters
_UNPARSED = (FormulaicError, SyntaxError, RecursionError, AttributeError, TypeError)
_LABELLING_CALL = rf"({'|'.join(LABELLING)})\("
_LEARNING = r"\b(learnt|cut)\("


@dataclass(frozen=True, eq=False)
class Features:
    """A matrix with a row per setting, its column names, and the column at which each term ends."""

    matrix: Floats
    names: list[str]
    terms: dict[int, str]
    uses: list[frozenset[str]]  # for each column, the settings that it depends on


@dataclass(frozen=True, eq=False)
class Products:
    """Each of the columns of some ``features``, as a product of parts."""

    parts: list[Part]
    columns: list[Column]
    features: Features


class Formula:
    """``outcome ~ terms``, or the terms alone. A dot among the terms stands for ``others``.

    Attributes
    ----------
    outcomes, variables : list of str
        The columns on the left, and those on the right.
    categorical : set of str
        The columns that are only ever used as labels.
    outcome, trials : str or None
        The left side for reading. For ``cbind(successes, failures)``, the successes and the total.

    Examples
    --------
    >>> formula = Formula("np.log(yield) ~ C(C) + `dose (mg)`")
    >>> formula.outcomes, formula.variables, formula.categorical
    (['yield'], ['C', 'dose (mg)'], {'C'})
    """

    def __init__(self, text: str, others: Iterable[str] = ()) -> None:
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise ValueError(f"formula must be text such as 'y ~ a + b', not {text!r:.200}.")
        self.text, self._names, self._others = text, Names(), list(others)
        self._parser = Parser(self._names)
        with self._explained(*_UNPARSED):
            left, right = split_sides(text)
            self._read_left(left)
            self.has_dot = any(token.token == "." for token in tokenize(right))
            # Until the table is read, one stand-in lets a dot be parsed.
            dot = list(map(self._names.alias, self._others or [""])) if self.has_dot else []
            context = {"__formulaic_variables_available__": dot}
            self._terms: Any = formulaic.Formula(right, _parser=self._parser, _context=context)
        terms = self._terms if isinstance(self._terms, formulaic.SimpleFormula) else ()
        self._factors = list(dict.fromkeys(factor for term in terms for factor in term.factors))
        named = self._columns_of(self._factors)
        self.named = [name for name in self._names.columns if name]  # even those subtracted
        self.variables = [name for name in named if name]
        if not named or set(self.outcomes) & set(named):
            raise ValueError(
                f"The formula {text!r} must have the form 'outcome ~ a + b', with the columns that "
                "hold the settings on the right and the outcome on the left only."
            )
        check_size("The model", 1, len(self._terms))
        code = " ".join(map(str, self._factors))
        unlabelled = re.sub(rf"\b{_LABELLING_CALL}column\d+_(?=[,)])", "", code)
        self.categorical = set(self.variables) - set(self._names.named_in(unlabelled))

    def __reduce__(self) -> tuple[type, tuple[str, list[str]]]:
        return Formula, (self.text, self._others)

    @property
    def term_columns(self) -> list[tuple[str, ...]]:
        """The columns of each term but the intercept."""
        return [own for term in self._terms if (own := tuple(self._columns_of(term.factors)))]

    @property
    def interacting(self) -> frozenset[frozenset[str]]:
        """The pairs of columns that share a term."""
        pairs = (pair for used in self.term_columns for pair in combinations(used, 2))
        return frozenset(map(frozenset, pairs))

    def columns_in(self, *functions: str) -> list[str]:
        """The columns of the factors that call any of these."""
        called = re.compile(rf"\b({'|'.join(functions)})\(")
        return self._columns_of(factor for factor in self._factors if called.search(factor.expr))

    def features(
        self, settings: pd.DataFrame, pilot: pd.DataFrame, *, every_level: bool = False
    ) -> Features:
        """The right side at these settings. Transforms learn from the rows of ``pilot`` alone.

        With ``every_level``, no level is the baseline, so the columns are dependent.
        """
        return self._features(self._matrix(settings, pilot, every_level))

    def products(self, settings: pd.DataFrame, pilot: pd.DataFrame) -> Products:
        """`features`, in a form that is quick to evaluate at other settings with these labels."""
        matrix, data = self._matrix(settings, pilot, False), self._with_aliases(settings)
        spec, parts, columns = matrix.model_spec, dict[tuple[Factor, bool], Part](), []
        for scoped in (scoped for term in spec.structure for scoped in term.scoped_terms):
            keys = [(own.factor.factor, own.reduced) for own in scoped.factors]
            parts |= {key: self._part(*key, matrix, data) for key in keys if key not in parts}
            # The first part's columns change fastest.
            places = [[(parts[key], at) for at in range(parts[key].width)] for key in keys[::-1]]
            columns += [Column(float(scoped.scale), own) for own in product(*places)]
        return Products(list(parts.values()), columns, self._features(matrix))

    def _part(self, factor: Factor, is_reduced: bool, matrix: Any, data: pd.DataFrame) -> Part:
        aliases = {self._names.alias(name): name for name in self._columns_of([factor])}
        if self._is_numeric(factor.expr, matrix) and is_arithmetic(factor.expr):
            return Part.of_arithmetic(factor.expr, aliases)
        # Beside an intercept, formulaic leaves out a factor's baseline.
        terms = [Term([Factor("1", eval_method="literal")])] if is_reduced else []
        state = dict(matrix.model_spec.transform_state)
        alone = self._evaluate([*terms, Term([factor])], data[list(aliases)], state)

        def evaluate(columns: Mapping[str, Any]) -> Floats:
            with self._explained(Exception), np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", DataMismatchWarning)
                found = alone.model_spec.get_model_matrix(pd.DataFrame(columns), context=FUNCTIONS)
                return found.to_numpy(float)[:, len(terms) :]

        return Part(factor.expr, aliases, alone.shape[1] - len(terms), evaluate)

    def _matrix(self, settings: pd.DataFrame, pilot: pd.DataFrame, every_level: bool) -> Any:
        data, state = self._with_aliases(settings), dict[str, Any]()
        widths = {factor: self._least_width(factor, data) for factor in self._factors}
        for factor in filter(is_code, self._factors):
            if not re.match(_LABELLING_CALL, factor.expr) or re.search(_LEARNING, factor.expr):
                alone = self._evaluate([Term([factor])], self._with_aliases(pilot), {})
                state |= alone.model_spec.transform_state
                widths[factor] = alone.shape[1] - (not self._is_numeric(factor.expr, alone))
        least = sum(math.prod(max(widths[f], 1) for f in term.factors) for term in self._terms)
        check_size("The model", len(data), least)

        matrix = self._evaluate(self._terms, data, state, ensure_full_rank=not every_level)
        self._refuse_lost_powers(matrix)
        self._refuse_missing_margins(matrix)
        return matrix

    def _features(self, matrix: Any) -> Features:
        spec, restore = matrix.model_spec, self._names.restore
        ends = {max(at) + 1: restore(str(term)) for term, at in spec.term_indices.items() if at}
        with self._explained(Exception):
            values = matrix.to_numpy(float)
        return Features(
            values,
            [restore(name) for name in spec.column_names],
            {end: "intercept" if term == "1" else term for end, term in ends.items()},
            uses=[
                frozenset(self._columns_of(term.factors))
                for term, at in spec.term_indices.items()
                for _ in at
            ],
        )

    def outcome_values(self, columns: pd.DataFrame) -> tuple[Floats, Floats | None]:
        """The left side, in which operators are arithmetic; and for cbind, the trials."""
        made = columns.notna().all(axis=1).to_numpy()
        sides = np.full((len(self._left), len(columns)), np.nan)
        for side, code in zip(sides, self._left if made.any() else (), strict=False):
            factor = Factor(f"I(counted({as_in_r(code, is_term=False)}))", eval_method="python")
            matrix = self._evaluate([Term([factor])], self._with_aliases(columns[made]), {})
            if matrix.shape[1] != 1:
                raise ValueError(f"The left side of {self.text!r} must give one number per row.")
            side[made] = matrix.to_numpy(float)[:, 0]
        return sides[0], sides.sum(axis=0) if self.trials else None

    def _read_left(self, text: str) -> None:
        code, restore = self._names.spell(text), self._names.restore
        self.outcomes, self._left = self._names.named_in(code), [code]
        self.outcome, self.trials = restore(code) or None, None
        match ast.parse(code or "0", mode="eval").body:
            case ast.Call(ast.Name("cbind"), [successes, failures]):
                self._left = [ast.unparse(successes), ast.unparse(failures)]
                total = self._left[1].removesuffix(f" - {self._left[0]}")
                if total == self._left[1]:
                    total = f"({' + '.join(self._left)})"
                self.outcome, self.trials = restore(self._left[0]), restore(total)
            case ast.Call(ast.Name("cbind")):
                raise FormulaicError("cbind takes the successes and the failures, and nothing else")
            case ast.BinOp(op=ast.Add() | ast.Sub()) as node if self._adds_columns(node):
                raise ValueError(
                    f"The left side of {self.text!r} could mean several outcomes, or their sum. "
                    f"For the sum, write I({text.strip()}). To find the best within a "
                    "limit on the other, give require (--require), such as 'impurity <= 2'."
                )

    def _adds_columns(self, node: ast.expr) -> bool:
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)):
            return False
        sides = (self._names.named_in(ast.unparse(side)) for side in (node.left, node.right))
        return (isinstance(node.op, ast.Add) and all(sides)) or self._adds_columns(node.left)

    def _evaluate(
        self, terms: Any, data: pd.DataFrame, state: dict[str, Any], **options: Any
    ) -> Any:
        with self._explained(Exception), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)  # levels= has left some out
            spec = formulaic.ModelSpec(terms, na_action="ignore", transform_state=state, **options)
            return spec.get_model_matrix(data, context=FUNCTIONS)

    def _refuse_lost_powers(self, matrix: Any) -> None:
        for code, power in self._parser.repeated.items():
            if self._is_numeric(code, matrix):
                name = self._names.restore(code)
                raise ValueError(
                    f"In the formula {self.text!r}, {name} is multiplied by itself. There that "
                    f"means an interaction, which leaves just {name}. For the power, write "
                    f"I({name}**{power}); otherwise write {name} once."
                )

    def _refuse_missing_margins(self, matrix: Any) -> None:
        """In x:a + x:g, R takes x to be in the model, and so gives g's first level no slope."""
        numbers = {own for own in self._factors if self._is_numeric(own.expr, matrix)}
        holders: dict[Factor, list[set[Factor]]] = {}
        for term in self._terms if numbers else ():
            factors = set(term.factors)
            for label in factors - numbers if len(factors) > 1 else ():
                rest = factors - {label}
                earlier = [own for own in holders.get(min(rest), ()) if rest <= own]
                if earlier and all((own - rest) & numbers for own in earlier):
                    margin = ":".join(own.expr for own in term.factors if own != label)
                    raise ValueError(
                        self._names.restore(
                            f"R would fit {term} without the first level of {label.expr}, and "
                            f"other programs with it. To have every level, add the term {margin}."
                        )
                    )
            for factor in factors:
                holders.setdefault(factor, []).append(factors)

    @staticmethod
    def _is_numeric(code: str, matrix: Any) -> bool:
        return matrix.model_spec.encoder_state.get(code, (None,))[0] is Factor.Kind.NUMERICAL

    def _least_width(self, factor: Factor, data: pd.DataFrame) -> int:
        """Its columns, counted before they are built: a column of ids would make thousands."""
        columns = [data[self._names.alias(name)] for name in self._columns_of([factor])]
        labelling = re.fullmatch(rf"{_LABELLING_CALL}column\d+_(,.*)?\)", factor.expr)
        is_category = not is_code(factor) and columns and columns[0].dtype == "category"
        return columns[0].nunique() - 1 if labelling or is_category else 1

    def _columns_of(self, factors: Iterable[Factor]) -> list[str]:
        return self._names.named_in(" ".join(factor.expr for factor in factors))

    def _with_aliases(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.rename(columns=self._names.alias).reset_index(drop=True)

    @contextmanager
    def _explained(self, *kinds: type[Exception]) -> Iterator[None]:
        try:
            yield
        except kinds as error:
            first_line = (str(error) or type(error).__name__).splitlines()[0]
            raise ValueError(
                f"The formula {self.text!r} cannot be evaluated: "
                f"{self._names.restore(first_line).rstrip('.')}. It should look like 'y ~ a + C(b) "
                "+ a:c', with any name that has spaces or units in backticks: `dose (mg)`."
            ) from None
