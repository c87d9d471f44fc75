"""Model formulas. The one that a user types is theirs to trust: formulaic runs it as Python."""

import math
import re
from dataclasses import dataclass

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from designs import Floats, check_size

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]+)`
      | \bQ\(\s*(?P<mark>["'])(?P<patsy>.+?)(?P=mark)\s*\)
      | "[^"]*" | '[^']*'
      | (?<![\w.])(?P<name>[^\W\d][\w.]*)(?P<call>\(|\s*=(?!=))?""",
    re.VERBOSE,
)
_NOT_COLUMNS = re.compile(r"(np|contr)\..*|True|False|None|and|or|not|in|if|else")
_CONTRASTS = re.compile(r"Treatment|Sum|Helmert|Diff|Poly")
_ALIAS = re.compile(r"column(\d+)_")


@dataclass(frozen=True, eq=False)
class Features:
    """A matrix with a row per setting, its column names, and the column at which each term ends."""

    matrix: Floats
    names: list[str]
    terms: dict[int, str]


class Formula:
    """``outcome ~ terms``, or the terms alone.

    Column names are swapped for aliases before formulaic sees them, so that a column may be called
    ``yield``, ``C`` or ``log`` and still be used anywhere.

    Examples
    --------
    >>> formula = Formula("np.log(yield) ~ C(C) + `dose (mg)`")
    >>> formula.outcomes, formula.variables, formula.categorical
    (['yield'], ['C', 'dose (mg)'], {'C'})
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ValueError(f"formula must be text such as 'y ~ a + b', not {text!r}.")
        self.text = text
        self._columns: list[str] = []
        self._left, _, self._right = _TOKEN.sub(self._alias, text).rpartition("~")
        self.outcomes, self.variables = self._named_in(self._left), self._named_in(self._right)
        self.categorical = {
            self._columns[int(n)] for n in re.findall(r"\bC\(\s*column(\d+)_\s*[,)]", self._right)
        }
        if not self.variables or "~" in self._left or set(self.outcomes) & set(self.variables):
            raise ValueError(
                f"The formula {text!r} must have the form 'outcome ~ a + b', with the columns that "
                "hold the settings on the right and the outcome on the left only."
            )

    @property
    def outcome(self) -> str | None:
        """The left side, as the user would write it."""
        return self._restore(self._left).strip() or None

    def features(self, settings: pd.DataFrame) -> Features:
        """Evaluate the right side."""
        data = self._with_aliases(settings)
        try:
            terms = formulaic.Formula(self._right)
            if not isinstance(terms, formulaic.SimpleFormula):
                raise FormulaicError("a formula here has one part, without '|'")
            check_size(
                "The model",
                len(data),
                sum(self._least_width(str(term), settings) for term in terms),
            )
            with np.errstate(all="ignore"):
                matrix = terms.get_model_matrix(data, na_action="ignore", context={})
        except (FormulaicError, SyntaxError, TypeError) as error:
            raise self._unreadable(error) from None
        spec = matrix.model_spec
        ends = {
            max(at) + 1: self._restore(str(term)) for term, at in spec.term_indices.items() if at
        }
        names = [self._restore(name) for name in spec.column_names]
        return Features(
            matrix.to_numpy(float),
            names,
            {end: "intercept" if term == "1" else term for end, term in ends.items()},
        )

    def outcome_values(self, columns: pd.DataFrame) -> Floats:
        """Evaluate the left side, in which operators are arithmetic."""
        try:
            with np.errstate(all="ignore"):
                matrix = formulaic.model_matrix(
                    f"0 + I({self._left})",
                    self._with_aliases(columns),
                    na_action="ignore",
                    context={},
                )
        except (FormulaicError, SyntaxError, TypeError) as error:
            raise self._unreadable(error) from None
        if matrix.shape[1] != 1:
            raise ValueError(f"The left side of {self.text!r} must give one number per row.")
        return matrix.to_numpy(float)[:, 0]

    def _alias(self, token: re.Match[str]) -> str:
        name = token["quoted"] or token["patsy"] or token["name"]
        bare = token["name"] is not None
        is_contrast = _CONTRASTS.fullmatch(name or "") and token.string[
            : token.start()
        ].rstrip().endswith(",")
        if name is None or (
            bare and (token["call"] or _NOT_COLUMNS.fullmatch(name) or is_contrast)
        ):
            return token[0]
        if name not in self._columns:
            self._columns.append(name)
        return f"column{self._columns.index(name)}_"

    def _named_in(self, part: str) -> list[str]:
        return list(dict.fromkeys(self._columns[int(n)] for n in _ALIAS.findall(part)))

    def _restore(self, text: str) -> str:
        return _ALIAS.sub(lambda alias: self._columns[int(alias[1])], text)

    def _with_aliases(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.rename(columns=lambda name: f"column{self._columns.index(name)}_").reset_index(
            drop=True
        )

    def _least_width(self, term: str, settings: pd.DataFrame) -> int:
        """A term's columns, counted before they are built: a column of ids would make thousands."""
        factors = [settings[name] for name in self._named_in(term)]
        return math.prod(
            max(len(f.cat.categories) - 1, 1) for f in factors if f.dtype == "category"
        )

    def _unreadable(self, error: Exception) -> ValueError:
        cause = self._restore(str(error).splitlines()[0]).rstrip(".")
        return ValueError(
            f"The formula {self.text!r} cannot be evaluated: {cause}. It should look like 'y ~ a + "
            "C(b) + a:c', with any name that has spaces or units in backticks: `dose (mg)`."
        )
