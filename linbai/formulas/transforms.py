"""The functions that a formula may call beyond formulaic's own: R's, under R's names."""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms
from formulaic.transforms import TRANSFORMS, stateful_transform

from designs import MAX_COLUMNS

# Calls that make labels of their first argument.
LABELLING = ("C", "factor", "as_factor", "ordered", "as_ordered", "as_character", "relevel")
# Calls that sum up a column. Their value is learnt from the pilot, as a spline's knots are.
SUMMARIES = (
    "mean",
    "average",
    "median",
    "sd",
    "std",
    "var",
    "min",
    "max",
    "sum",
    "quantile",
    "percentile",
    "ptp",
)


@stateful_transform
def learnt(value: Any, _state: Any = None) -> Any:
    """The value that this had on the pilot, if it is one number."""
    return value if np.ndim(value) else _state.setdefault("value", value)


@stateful_transform
def poly(x: Any, *others: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """formulaic's, which also takes several variables, as R's does."""
    variables = [x, *(other for other in others if np.ndim(other))]
    options = [other for other in others if not np.ndim(other)]
    degree, raw = options + [degree, raw][len(options) :]
    degree = _check_width("poly's degree", degree)
    _check_width("poly's number of columns", math.comb(len(variables) + degree, degree) - 1)
    if not (raw or _state) and degree >= min(len(np.unique(values)) for values in variables):
        raise ValueError("poly's degree must be less than the number of distinct values")
    bases = [
        np.asarray(transforms.poly(values, degree, raw, _state=_state.setdefault(at, {})))
        for at, values in enumerate(variables)
    ]
    powers = (
        np.bincount(choice, minlength=len(bases))
        for total in range(1, degree + 1)
        for choice in combinations_with_replacement(range(len(bases)), total)
    )
    columns = [
        math.prod(basis[:, power - 1] for basis, power in zip(bases, each, strict=True) if power)
        for each in powers
    ]
    return dict(enumerate(columns, start=0 if raw else 1))


@stateful_transform
def bs(x: Any, df: int | None = None, *others: Any, _state: Any = None, **options: Any) -> Any:
    """formulaic's. As in R it extends beyond the pilot's range, which `from_table` warns of."""
    _check_width("bs's df", max(df or 1, options.get("degree", 1)))
    options = {"extrapolation": "extend"} | options
    if "intercept" in options:
        options["include_intercept"] = options.pop("intercept")
    return transforms.basis_spline(x, df, *others, _state=_state, **options)


@stateful_transform
def ns(
    x: Any, df: int | None = None, knots: Any = None, intercept: bool = False, _state: Any = None
) -> Any:
    """R's natural spline, with knots at the quantiles of all the runs, on formulaic's basis."""
    values = np.asarray(x, dtype=float)
    if knots is None:
        inner = _check_width("ns's df", df or 1 + intercept) - 1 - intercept
        knots = np.quantile(values, np.linspace(0, 1, inner + 2)[1:-1])
    points = _state.setdefault("knots", np.unique(np.r_[values.min(), knots, values.max()]))
    if len(points) == 2:
        return {0: points[1] - values, 1: values - points[0]} if intercept else values - points[0]
    basis = TRANSFORMS["cr"](
        values, knots=points[1:-1], lower_bound=points[0], upper_bound=points[-1]
    )
    return dict(list(basis.items())[not intercept :])


def _bounded(name: str) -> Callable[..., Any]:
    @stateful_transform
    def spline(
        x: Any, df: int | None = None, *others: Any, _state: Any = None, **options: Any
    ) -> Any:
        _check_width(f"{name}'s df", df or 1)
        return TRANSFORMS[name](x, df, *others, _state=_state, **options)

    return spline


def _factor(x: Any, levels: Any = None, ordered: bool = False) -> Any:
    """The order of the levels changes no fitted mean."""
    if levels is not None and (lost := set(map(_text, _plain(x))) - set(map(_text, levels))):
        raise ValueError(f"levels leaves out {min(lost)}")
    return transforms.C(_plain(x))


def _relevel(x: Any, ref: Any) -> Any:
    base = next((value for value in _plain(x) if _text(value) == _text(ref)), ref)
    return transforms.C(_plain(x), TRANSFORMS["contr"].treatment(base))


def _as_numeric(x: Any) -> Any:
    """As in R, a factor gives the numbers of its levels."""
    values = pd.Series(_plain(x))
    is_factor = x is not _plain(x) or values.dtype == "category"
    return values.astype("category").cat.codes + 1.0 if is_factor else values.astype(float)


def _interaction(*factors: Any) -> Any:
    combined = pd.Series(map(repr, zip(*map(_plain, factors), strict=True)))
    return transforms.C(combined)


def _offset(_: Any) -> Any:
    raise ValueError("there are no offsets; subtract it on the left, as in 'y - z ~ a + b'")


def _plain(x: Any) -> Any:
    return getattr(x, "__wrapped__", x)


def _text(value: Any) -> str:
    return str(value).removesuffix(".0")


def _check_width(what: str, count: Any) -> int:
    if not (count == int(count) and 1 <= count <= MAX_COLUMNS):
        raise ValueError(
            f"{what} must be a whole number from 1 to the size limit of {MAX_COLUMNS:,}"
        )
    return int(count)


FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("floor", "round", "sign", "log1p", "expm1", "trunc")},
    **{name: getattr(np, name) for name in ("mean", "median", "quantile")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **dict.fromkeys(LABELLING[1:-1], _factor),
    **{name: _bounded(name) for name in ("cr", "cs", "cc")},
    "relevel": _relevel,
    "interaction": _interaction,
    "as_numeric": _as_numeric,
    "as_double": _as_numeric,
    "as_integer": lambda x: np.trunc(_as_numeric(x)),
    "c": lambda *values: list(values),
    "ceiling": np.ceil,
    "exp10": lambda x: 10.0**x,  # formulaic's own is x¹⁰
    "ifelse": np.where,
    "log": lambda x, base=math.e: np.log(x) / math.log(base),
    "pmin": np.minimum,
    "pmax": np.maximum,
    "sd": lambda x: np.std(x, ddof=1),
    "var": lambda x: np.var(x, ddof=1),
    "offset": _offset,
    "learnt": learnt,
    "poly": poly,
    "polym": poly,
    "bs": bs,
    "ns": ns,
}
