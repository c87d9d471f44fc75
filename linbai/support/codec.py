"""An algorithm's settings as JSON, for journals, checkpoints and results.

The saved form is ``{"name": ..., "revision": ..., "settings": {...}}``, under three rules.

- The settings that a class lists in ``saved_settings`` are always written, and any other only when
  it differs from its default. A class without that list has them all written.
- A setting that a file lacks has its default. So a new setting strands no file, provided that its
  default keeps the old behaviour.
- Work goes on under the revision that began it, through ``algorithm.at_revision``.
"""

import copy
import dataclasses
import inspect
import json
from typing import Any

import numpy as np

from theory import questions
from theory.questions.base import Question

Saved = dict[str, Any]


class MismatchError(ValueError):
    """This is not the algorithm that was saved, or it cannot run as that one did."""


def encode(algorithm: Any) -> Saved:
    """The saved form of an algorithm."""
    settings = _settings(algorithm)
    optional = _unlisted(type(algorithm))
    return {
        "name": type(algorithm).__name__,
        "revision": _revision(algorithm),
        "settings": {
            name: plain(value)
            for name, value in settings.items()
            if name not in optional or not _is_default(algorithm, name, value, if_unknown=False)
        },
    }


def decode(saved: Saved, kind: Any) -> Any:
    """The algorithm of this class that was saved, at the revision that was saved."""
    if unknown := set(saved["settings"]) - set(inspect.signature(kind).parameters):
        raise MismatchError(f"{saved['name']} has no setting {min(unknown)}")
    settings = {name: decode_setting(value) for name, value in saved["settings"].items()}
    return _at_revision(kind(**settings), saved["revision"])


def resume(saved: Saved, algorithm: Any) -> Any:
    """``algorithm`` at the saved revision, once its name and settings are found to be those saved.

    Algorithms among its settings go back to their own saved revisions.
    """
    if saved["name"] != type(algorithm).__name__:
        raise MismatchError(f"it was {saved['name']}, not {type(algorithm).__name__}")
    algorithm = _at_revision(algorithm, saved["revision"])
    settings, changed = _settings(algorithm), {}
    if lost := set(saved["settings"]) - set(settings):
        raise MismatchError(f"{saved['name']} no longer has the setting {min(lost)}")
    for name, value in settings.items():
        if name in saved["settings"]:
            if (resumed := _resume_setting(name, saved["settings"][name], value)) is not value:
                changed[name] = resumed
        elif not _is_default(algorithm, name, value, if_unknown=True):
            raise MismatchError(f"{name} had its default")
    if changed:
        algorithm = copy.copy(algorithm)
        for name, value in changed.items():
            object.__setattr__(algorithm, name, value)
    return algorithm


def plain(value: Any) -> Any:
    """One setting as JSON values. A function, or an object of another kind, keeps only its name."""
    return json.loads(json.dumps(value, default=_as_json), parse_constant=str)


def decode_setting(value: Any) -> Any:
    """Undo `plain`, for the numbers, text and questions that built-in algorithms take."""
    if not isinstance(value, dict):
        return value
    if value["question"] not in questions.__all__:
        raise MismatchError(f"there is no question {value['question']}")
    return getattr(questions, value["question"])(**value["settings"])


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Question):
        settings = {
            name: setting
            for name, setting in _settings(value).items()
            if not (name.startswith("_") and _is_default(value, name, setting, if_unknown=False))
        }
        return {"question": type(value).__name__, "settings": settings}
    if hasattr(value, "run"):
        return encode(value)
    return getattr(value, "__qualname__", type(value).__name__)


def _resume_setting(name: str, saved: Any, value: Any) -> Any:
    """``value`` itself, unless it holds an algorithm that must go back to an earlier revision."""
    if plain(value) == saved:
        return value
    if hasattr(value, "run") and isinstance(saved, dict) and "revision" in saved:
        return resume(saved, value)
    if isinstance(value, dict) and isinstance(saved, dict) and plain(value).keys() >= saved.keys():
        # Entries added since are passed over, because an algorithm may keep a cache.
        resumed = {
            key: _resume_setting(name, saved.get(text, plain(item)), item)
            for text, (key, item) in zip(plain(value), value.items(), strict=False)
        }
        return value if all(resumed[key] is value[key] for key in resumed) else resumed
    if type(value) in (list, tuple) and isinstance(saved, list) and len(saved) == len(value):
        return type(value)(_resume_setting(name, *pair) for pair in zip(saved, value, strict=True))
    raise MismatchError(f"{name} was {saved!r}")


def _settings(holder: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(holder):
        return {field.name: getattr(holder, field.name) for field in dataclasses.fields(holder)}
    return dict(getattr(holder, "__dict__", {}))


def _unlisted(kind: type) -> set[str]:
    """The fields that a class leaves out of its own list. Those that a subclass adds are not."""
    owner: Any = next((base for base in kind.__mro__ if "saved_settings" in vars(base)), None)
    if not dataclasses.is_dataclass(owner):
        return set()
    return {field.name for field in dataclasses.fields(owner)} - set(vars(owner)["saved_settings"])


def _is_default(algorithm: Any, name: str, value: Any, *, if_unknown: bool) -> bool:
    """``if_unknown`` is the answer for an attribute that is no argument with a default."""
    field = getattr(algorithm, "__dataclass_fields__", {}).get(name)
    if field and field.default_factory is not dataclasses.MISSING:
        return bool(plain(value) == plain(field.default_factory()))
    argument = inspect.signature(type(algorithm)).parameters.get(name)
    if argument is None or argument.default is argument.empty:
        return if_unknown
    return bool(plain(value) == plain(argument.default))


def _revision(algorithm: Any) -> Any:
    return plain(getattr(algorithm, "revision", 1))


def _at_revision(algorithm: Any, revision: Any) -> Any:
    if _revision(algorithm) == revision:
        return algorithm
    if hasattr(type(algorithm), "at_revision"):
        try:
            return algorithm.at_revision(revision)
        except ValueError as error:
            raise MismatchError(f"it ran under revision {revision}; {error}".rstrip(".")) from None
    if dataclasses.is_dataclass(algorithm) and "revision" in _settings(algorithm):
        return dataclasses.replace(algorithm, revision=revision)  # type: ignore[type-var]
    if not hasattr(type(algorithm), "revision") and "revision" not in _settings(algorithm):
        return algorithm  # a wrapper that forwards the revision of an algorithm among its settings
    raise MismatchError(
        f"it ran under revision {revision}, and this one, at revision {_revision(algorithm)}, has "
        "no at_revision method to go back with"
    )
