"""The functions that a formula may call beyond formulaic's own: R's, under R's names."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS, stateful_transform

from designs import MAX_COLUMNS

# Calls that make labels of their first argument.
FACTORS = ("factor", "as_factor", "ordered", "as_ordered")
LABELLING = ("C", *FACTORS, "as_character", "relevel")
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

_FORMULAICS = {"C", "I", "Q", "cbind", "center", "scale", "standardize", "exp2", "pow"}
_FORMULAICS |= {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_QUADRATIC = "for a quadratic in a and b, write (a + b)^2 + I(a^2) + I(b^2)"
_INSTEAD = dict.fromkeys(["quad", "SO", "FO", "PQ", "TWI"], _QUADRATIC) | {
    "cubic": "for a cubic in a and b, write poly(a, b, degree=3)",
    "s": "for a smooth curve, write ns(x, 3)",
    "offset": "for counts, write + offset(log(hours)), of one column as it stands, with "
    "family='poisson' (--family poisson); for a measurement, subtract it on the left, as in "
    "'I(y - z) ~ a + b'",
}
_NO_ORDER = (
    "labels have no order to number them by; write as.numeric(factor(x, levels=c('low', 'high'))) "
    "or, for labels that are numbers, as.numeric(as.character(x))"
)


@stateful_transform
def learnt(value: Any, is_quantile: bool = False, _state: Any = None) -> Any:
    """The value that this had on the pilot, if it is one number or a few quantiles."""
    is_column = np.ndim(value) and not is_quantile
    return value if is_column else _state.setdefault("value", value)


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
    if options.get("knots") is not None:
        options["knots"] = np.sort(np.ravel(options["knots"])).tolist()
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


@stateful_transform
def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    _state: Any = None,
) -> Any:
    """R's. Where that would leave a value out, and with it the run, this refuses."""
    if not np.ndim(breaks):
        low, high = np.min(x), np.max(x)
        breaks = np.linspace(low, high, _check_width("cut's breaks", breaks) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    edges, values = _state.setdefault("edges", np.sort(breaks)), np.asarray(x, dtype=float)
    if labels is not None and len(set(np.ravel(labels))) != len(edges) - 1:
        raise ValueError("cut's labels must be one different name for each interval")
    which = np.searchsorted(edges, values, "left" if right else "right")
    if include_lowest:
        which[values == edges[0 if right else -1]] = 1 if right else len(edges) - 1
    if (outside := (which == 0) | (which == len(edges))).any():
        raise ValueError(f"{values[outside][0]:g} is outside cut's breaks")
    return transforms.C(pd.Series(which))


def _factor(x: Any, levels: Any = None, *, ordered: bool = False) -> Any:
    """The order of the levels changes no fitted mean."""
    if levels is not None:
        _level_numbers(x, levels)
    return transforms.C(_plain(x))


def _level_numbers(x: Any, levels: Any = None, *, ordered: bool = False) -> Any:
    """R's as.numeric of a factor. Words have no order but the one that is given."""
    values = list(_plain(x))
    if levels is None and (_is_labels(x) or any(isinstance(value, str) for value in values)):
        raise ValueError(_NO_ORDER)
    places = {_text(level): at for at, level in enumerate(levels or sorted(set(values)), start=1)}
    if lost := set(map(_text, values)) - set(places):
        raise ValueError(f"levels leaves out {min(lost)}")
    return np.array([places[_text(value)] for value in values], dtype=float)


def _relevel(x: Any, ref: Any) -> Any:
    base = next((value for value in _plain(x) if _text(value) == _text(ref)), ref)
    return transforms.C(_plain(x), TRANSFORMS["contr"].treatment(base))


def _as_numeric(x: Any) -> Any:
    if _is_labels(x) or str(getattr(x, "dtype", "")) == "category":
        raise ValueError(_NO_ORDER)
    return np.asarray(x, dtype=float)


def _counted(x: Any) -> Any:
    """True and false as 1 and 0."""
    return x * 1.0 if np.asarray(x).dtype == bool else x


def _logical_as_labels(x: Any) -> Any:
    """So that x:I(x > 5) has a slope on each side."""
    return transforms.C(pd.Series(x), levels=[False, True]) if np.asarray(x).dtype == bool else x


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    """As in R, a factor would give the numbers of its levels, so it is refused."""
    if _is_labels(yes) or _is_labels(no):
        raise ValueError(_NO_ORDER)
    chosen = np.where(test, yes, no)
    return transforms.C(pd.Series(chosen).astype(str)) if chosen.dtype.kind in "OU" else chosen


def _is_labels(x: Any) -> bool:
    return x is not _plain(x) and x.__formulaic_metadata__.kind.value == "categorical"


def _round(x: Any, digits: int = 0) -> Any:
    """R's: to the nearer of the two floats that have so many digits, and on a tie the even one."""
    below = np.floor(x * 10.0**digits)
    down, up = below / 10.0**digits, (below + 1) / 10.0**digits
    return np.where((x - down < up - x) | ((x - down == up - x) & (below % 2 == 0)), down, up)


def _interaction(*factors: Any) -> Any:
    combined = pd.Series(map(repr, zip(*map(_plain, factors), strict=True)))
    return transforms.C(combined)


def _of_one(name: str, function: Callable[[Any], Any]) -> Callable[..., Any]:
    """NumPy takes a second argument for an axis, or for where to put the result."""

    def call(x: Any, *others: Any, **options: Any) -> Any:
        if others or options:
            across = f"; across columns, write p{name}(x, z)" * (name in ("min", "max"))
            raise ValueError(f"{name} takes one column and nothing else{across}")
        return function(_counted(x))

    return call


def check_known(name: str, spelt: str) -> None:
    """Refuse a function that is not on the list, with what to write where that is known."""
    if spelt not in FUNCTIONS and spelt not in _FORMULAICS:
        instead = _INSTEAD.get(name, "docs/tables.md lists those that there are")
        raise FormulaicError(f"there is no function {name}(); {instead}")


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


_ELEMENTARY = (
    "sqrt sin cos tan asin acos atan sinh cosh tanh exp log2 log10 log1p expm1 floor trunc sign abs"
)
_ONE_NUMBER = "mean median sum min max"

FUNCTIONS: dict[str, Any] = {
    **{name: _of_one(name, getattr(np, name)) for name in f"{_ELEMENTARY} {_ONE_NUMBER}".split()},
    **dict.fromkeys([*FACTORS, "as_character"], _factor),
    **{name: _bounded(name) for name in ("cr", "cs", "cc")},
    "relevel": _relevel,
    "interaction": _interaction,
    "as_numeric": _as_numeric,
    "as_double": _as_numeric,
    "as_integer": lambda x: np.trunc(_as_numeric(x)),
    "c": lambda *values: np.hstack(values).tolist(),
    "ceiling": _of_one("ceiling", np.ceil),
    "cut": cut,
    "exp10": lambda x: 10.0**x,  # formulaic's own is x¹⁰
    "ifelse": _ifelse,
    "log": lambda x, base=math.e: np.log(_counted(x)) / math.log(base),
    "pmin": lambda *values: reduce(np.minimum, values) * 1.0,
    "pmax": lambda *values: reduce(np.maximum, values) * 1.0,
    "quantile": lambda x, probs: np.quantile(x, probs),
    "round": _round,
    "sd": lambda x: np.std(x, ddof=1),
    "var": lambda x: np.var(x, ddof=1),
    "poly": poly,
    "polym": poly,
    "bs": bs,
    "ns": ns,
    # Those that `as_in_r` puts in.
    "counted": _counted,
    "learnt": learnt,
    "level_numbers": _level_numbers,
    "logical_as_labels": _logical_as_labels,
    "numbers_written": lambda x: np.array(list(_plain(x)), dtype=float),
}
