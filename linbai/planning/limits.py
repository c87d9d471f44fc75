"""Costs, caps and constraints written in a user's labels, as the arrays of `optimal_design`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from designs import Floats
from theory.labels import find_labels

_RELATION = re.compile(r"<=|>=|==|≤|≥")
_AMOUNT = re.compile(r"([-+]?[\d.]+(?:e[-+]?\d+)?)(?:\s*/\s*([\d.]+))?\s*(%|runs?)?", re.I)
_SIGNS = {"<=": [1], "≤": [1], ">=": [-1], "≥": [-1], "==": [1, -1]}
_CONSTRAINT_FORMS = "'variety=A <= 30%', 'dose=0 >= 4 runs' or 'oven=A == oven=B'"


@dataclass(frozen=True)
class Limits:
    """It reads rules about the settings with these labels. ``budget`` is the runs or the money."""

    labels: Sequence[str]
    budget: float | None
    is_priced: bool = False

    def costs(self, rules: Sequence[str], usual: Floats | None = None) -> Floats:
        """From "1,4" in the settings' order, or "variety=A: 4". Later rules win.

        The rest have their ``usual`` costs, or 1.

        Examples
        --------
        >>> Limits(["a=x, b=1", "a=x, b=2", "a=y, b=1"], None).costs(["b=1: 3", "a=y: 5"]).tolist()
        [3.0, 1.0, 5.0]
        """
        costs = np.ones(len(self.labels)) if usual is None else usual.copy()
        for rule in rules:
            for arms, text in self._assignments("--costs", rule, "variety=A: 4"):
                cost, unit = _amount("--costs", rule, text)
                if unit or cost <= 0:
                    raise ValueError(
                        f"--costs {rule!r}: every cost must be a positive number, not {text!r}. To "
                        "rule a setting out, give it a cap of 0."
                    )
                costs[arms] = cost
        return costs

    def caps(self, rules: Sequence[str]) -> Floats:
        """From "10%" for every setting, or "variety=A: 2 runs" for each that fits. All apply."""
        caps = np.full(len(self.labels), np.inf)
        for rule in rules:
            for arms, text in self._assignments("--caps", rule, "variety=A: 2 runs"):
                cap, unit = _amount("--caps", rule, text)
                if cap < 0:
                    raise ValueError(f"--caps {rule!r}: a cap cannot be negative.")
                if unit == "%" and self.is_priced:
                    raise ValueError(
                        f"--caps {rule!r}: with costs the number of runs is not fixed, so give the "
                        "cap in runs, such as '2 runs', or limit a share with --constraints."
                    )
                caps[arms] = np.minimum(caps[arms], self._weight("--caps", rule, cap, unit))
        return caps

    def constraints(self, rules: Sequence[str]) -> tuple[Floats, Floats, list[str]]:
        """A, b and a name for each row. A rule is on the total over the settings that fit.

        Examples
        --------
        >>> Limits(["a=x", "a=y"], 20).constraints(["a=y >= 5 runs"])[:2]
        (array([[-0., -1.]]), array([-0.25]))
        """
        rows, limits, names = [], [], []
        for rule in rules:
            if len(relations := _RELATION.findall(rule)) != 1:
                raise ValueError(
                    f"--constraints {rule!r} needs exactly one of <=, >= and ==, as in "
                    f"{_CONSTRAINT_FORMS}."
                )
            left, right = (side.strip() for side in _RELATION.split(rule))
            row, limit = self._indicator(left), 0.0
            if not right or (right[0].isdigit() and "=" not in right) or _AMOUNT.fullmatch(right):
                amount, unit = _amount("--constraints", rule, right)
                if unit == "%":  # of the runs, however many the budget buys
                    row = row - amount / 100
                else:
                    limit = self._weight("--constraints", rule, amount, unit)
            else:
                row = row - self._indicator(right)
            for sign in _SIGNS[relations[0]]:
                rows.append(sign * row)
                limits.append(sign * limit)
                names.append(repr(rule))
        return np.array(rows), np.array(limits), names

    def _indicator(self, text: str) -> Floats:
        row = np.zeros(len(self.labels))
        row[find_labels(tuple(self.labels), text, "setting")] = 1
        return row

    def _assignments(self, flag: str, rule: str, example: str) -> list[tuple[list[int], str]]:
        """Some arms and their amount, for each part of the rule."""
        settings, colon, amount = rule.rpartition(":")
        if colon:
            return [(find_labels(tuple(self.labels), settings.strip(), "setting"), amount.strip())]
        amounts, count = [part.strip() for part in rule.split(",")], len(self.labels)
        if len(amounts) not in (1, count) or "=" in rule:
            raise ValueError(
                f"{flag} {rule!r} cannot be read. Give one amount, one for each of the {count:,} "
                f"settings with commas between, or some settings and their amount: {example!r}."
            )
        if len(amounts) == 1:
            return [(list(range(count)), amounts[0])]
        return [([arm], text) for arm, text in enumerate(amounts)]

    def _weight(self, flag: str, rule: str, amount: float, unit: str) -> float:
        if unit == "runs":
            if not self.budget:
                raise ValueError(f"{flag} {rule!r} counts runs, so it needs --runs or --budget.")
            return amount / self.budget
        if not (unit or self.is_priced) and amount >= 1:
            raise ValueError(
                f"{flag} {rule!r}: a plain number is a share of the runs, below 1. "
                f"Write '{amount:g} runs' or '{amount:g}%'."
            )
        return amount / 100 if unit else amount


def _amount(flag: str, rule: str, text: str) -> tuple[float, str]:
    """A number or fraction, and its unit: "%", "runs" or none."""
    found = _AMOUNT.fullmatch(text)
    try:
        amount = float(found[1]) / float(found[2] or 1) if found else math.nan
    except (ValueError, ZeroDivisionError):
        amount = math.nan
    if not (found and math.isfinite(amount)):
        raise ValueError(
            f"{flag} {rule!r}: {text!r} is not an amount. Write a number with a decimal point, "
            "such as 0.25, 1/3, 25% or 4 runs."
        )
    return amount, {None: "", "%": "%"}.get(found[3], "runs")
