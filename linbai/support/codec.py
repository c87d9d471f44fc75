"""An algorithm's saved form, ``{"name": ..., "revision": ..., "settings": {...}}``.

- A setting that a file lacks has its default, so a new setting strands no file.
- The revision is a label that changes with the algorithm's rule. It is not a setting.
"""

import dataclasses
import inspect
import json
import math
from types import ModuleType
from typing import Any

import numpy as np

from linbai.support.text import jsonable
from theory import Question, questions

Saved = dict[str, Any]


class MismatchError(ValueError):
    """This is not the algorithm that was saved."""


def encode(algorithm: Any) -> Saved:
    """The saved form of an algorithm."""
    settings = _settings(algorithm)
    settings.pop("revision", None)
    revision = getattr(algorithm, "revision", 1)
    return plain({"name": type(algorithm).__name__, "revision": revision, "settings": settings})


def decode(saved: Saved, kind: Any) -> Any:
    """An algorithm of this class, with the saved settings and the class's current rule."""
    if unknown := set(saved["settings"]) - set(inspect.signature(kind).parameters):
        raise MismatchError(f"{saved['name']} has no setting {min(unknown)}")
    return kind(**{name: decode_setting(value) for name, value in saved["settings"].items()})


def check_same(saved: Saved, algorithm: Any) -> None:
    """Raise `MismatchError` unless the name and settings are those saved, whatever the revision."""
    if saved["name"] != type(algorithm).__name__:
        raise MismatchError(f"it was {saved['name']}, not {type(algorithm).__name__}")
    before, now = saved["settings"], _settings(algorithm)
    for name in sorted({*before, *now} - {"revision"}):
        if name not in now:
            raise MismatchError(f"{saved['name']} no longer has the setting {name}")
        if name in before and not _matches(before[name], now[name]):
            raise MismatchError(f"{name} was {before[name]!r}")
        if name not in before and _is_default(algorithm, name) is False:
            raise MismatchError(f"{name} had its default")


def same_rule(saved: Saved, algorithm: Any) -> bool:
    """Whether the algorithm, and any among its settings, still has the revision that was saved."""
    return _same_revisions(saved, encode(algorithm))


def chosen_settings(holder: Any) -> dict[str, Any]:
    """Those that do not have their defaults."""
    return {name: own for name, own in _settings(holder).items() if not _is_default(holder, name)}


def plain(value: Any) -> Any:
    """One setting as JSON values. A function, or an object of another kind, keeps only its name."""
    return jsonable(value, _as_setting)


def decode_setting(value: Any) -> Any:
    """Undo `plain`, for the numbers, text and questions that built-in algorithms take."""
    if not isinstance(value, dict):
        return value
    if value["question"] not in questions.__all__:
        raise MismatchError(f"there is no question {value['question']}")
    return getattr(questions, value["question"])(**value["settings"])


def encode_kind(value: Any) -> Saved:
    """A kind of noise or a term of the covariance, which is a dataclass, by its name and fields."""
    return plain({"kind": type(value).__name__, "settings": _settings(value)})


def decode_kind(saved: Saved, package: ModuleType) -> Any:
    """Undo `encode_kind`, for a kind that the package exports."""
    if saved["kind"] not in package.__all__:
        raise MismatchError(f"{package.__name__} exports no {saved['kind']}")
    return getattr(package, saved["kind"])(**saved["settings"])


def _as_setting(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # "Infinity" or "NaN", which must not be taken for None
    if isinstance(value, dict):
        return {key if isinstance(key, str) else json.dumps(key): it for key, it in value.items()}
    if value is None or isinstance(
        value, str | int | float | list | tuple | np.ndarray | np.generic
    ):
        return value
    if isinstance(value, Question):
        public = {name: own for name, own in _settings(value).items() if not name.startswith("_")}
        given = inspect.signature(type(value)).parameters  # and not what it derives from those
        settings = {n: own for n, own in (public | chosen_settings(value)).items() if n in given}
        return {"question": type(value).__name__, "settings": settings}
    if hasattr(value, "run"):
        return encode(value)
    return getattr(value, "__qualname__", type(value).__name__)


def _matches(saved: Any, value: Any) -> bool:
    if isinstance(saved, dict) and "revision" in saved and hasattr(value, "run"):
        check_same(saved, value)
        return True
    if isinstance(saved, dict) and isinstance(value, dict):
        now = dict(zip(plain(value), value.values(), strict=False))
        # Entries added since are passed over, because an algorithm may keep a cache.
        return all(key in now and _matches(item, now[key]) for key, item in saved.items())
    if isinstance(saved, list) and isinstance(value, list | tuple):
        return len(saved) == len(value) and all(map(_matches, saved, value))
    return bool(saved == plain(value))


def _same_revisions(saved: Any, now: Any) -> bool:
    if isinstance(saved, dict) and isinstance(now, dict):
        if "settings" in saved and saved.get("revision") != now.get("revision"):
            return False
        return all(_same_revisions(saved[key], now[key]) for key in saved.keys() & now.keys())
    are_lists = isinstance(saved, list) and isinstance(now, list)
    return not are_lists or all(map(_same_revisions, saved, now))


def _settings(holder: Any) -> dict[str, Any]:
    """Its fields or else its attributes."""
    if dataclasses.is_dataclass(holder):
        return {field.name: getattr(holder, field.name) for field in dataclasses.fields(holder)}
    return dict(getattr(holder, "__dict__", {}))


def _is_default(holder: Any, name: str) -> bool | None:
    """Whether a setting has its default; None if it is no argument with a default."""
    field = getattr(holder, "__dataclass_fields__", {}).get(name)
    argument = inspect.signature(type(holder)).parameters.get(name)
    if field and field.default_factory is not dataclasses.MISSING:
        default = field.default_factory()
    elif argument is None or (default := argument.default) is argument.empty:
        return None
    return bool(plain(getattr(holder, name)) == plain(default))
