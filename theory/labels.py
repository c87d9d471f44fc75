"""Find the target that a user means by some text."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

_MOST_LISTED = 5
_MOST_COMPARED = 5000  # labels searched for near matches
_BY_HINT = " or, to compare the levels of some factors alone, give by (--by)"


@lru_cache(maxsize=8)  # every step of every trial asks again
def find_label(labels: tuple[str, ...], given: str, role: str) -> int:
    """The index of the one label that ``given`` names. ``role`` is its name in messages.

    The closest reading wins: the label itself, its value alone, and then some of its parts
    whatever their order, letter case and spacing.

    Examples
    --------
    >>> find_label(("gen=V1, n=0", "gen=V1, n=50", "gen=V2, n=0"), "50.0, v1", "control")
    1
    """
    wanted, kinds = _parts(given), "targets" if role == "control" else "settings"
    for matches in (
        lambda label: label == given,
        lambda label: label.partition("=")[2] == given,
        lambda label: _has_parts(label, wanted) and len(_parts(label)) == len(wanted),
        lambda label: _has_parts(label, wanted),
        lambda label: label in (f"arm {given}", f"target {given}"),  # unnamed, so by index
    ):
        found = [index for index, label in enumerate(labels) if matches(label)]
        if len(found) == 1:
            return found[0]
        if found:
            hint = _BY_HINT if role == "control" else ""
            raise ValueError(
                f"The {role} {given!r} fits {len(found):,} {kinds}, such as "
                f"{_listed([labels[index] for index in found])}. Name one in full{hint}."
            )
    near = _near_matches(labels[:_MOST_COMPARED], wanted)
    offer = f"The nearest are {_listed(near)}" if near else f"They are named like {_listed(labels)}"
    raise ValueError(f"The {role} {given!r} is none of the {len(labels):,} {kinds}. {offer}.")


def find_labels(labels: tuple[str, ...], given: str, role: str) -> list[int]:
    """The indices of every label that has the parts ``given``.

    Examples
    --------
    >>> find_labels(("gen=V1, n=0", "gen=V1, n=50", "gen=V2, n=0"), "n=0", "setting")
    [0, 2]
    """
    if given in labels:
        return [labels.index(given)]
    wanted = _parts(given)
    found = [index for index, label in enumerate(labels) if _has_parts(label, wanted)]
    for value in (value for name, value in wanted if not name):
        names = {name for at in found for name, own in _parts(labels[at]) if own == value}
        if len(names) > 1:
            raise ValueError(
                f"In the {role} {given!r}, a value could belong to {' or '.join(sorted(names))}. "
                "Write it as name=value."
            )
    return found or [find_label(labels, given, role)]


def _parts(label: str) -> list[tuple[str, str]]:
    """Each part's name, which may be empty, and its value."""
    halves = (part.rpartition("=") for part in label.split(","))
    return [(_plain(name), _plain(value)) for name, _, value in halves]


def _plain(text: str) -> str:
    with suppress(ValueError):
        if not text.strip().startswith("0") or not text.strip()[1:2].isdigit():  # 007 is a code
            return repr(float(text))
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _has_parts(label: str, wanted: list[tuple[str, str]]) -> bool:
    own = _parts(label)
    return all(part in own for part in wanted if part[0]) and not (
        Counter(value for _, value in wanted) - Counter(value for _, value in own)
    )


def _near_matches(labels: Sequence[str], wanted: list[tuple[str, str]]) -> list[str]:
    """The labels whose values are most like those wanted, if they are at all alike."""

    def likeness(label: str) -> float:
        own = [value for _, value in _parts(label)]
        return sum(
            max(difflib.SequenceMatcher(None, value, other).ratio() for other in own)
            for _, value in wanted
        ) / len(wanted)

    scores = {label: likeness(label) for label in labels}
    return sorted((label for label in scores if scores[label] >= 0.5), key=lambda x: -scores[x])


def _listed(labels: Sequence[str]) -> str:
    return "; ".join(map(repr, labels[:_MOST_LISTED]))
