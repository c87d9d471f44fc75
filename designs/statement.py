"""What a design is the optimum of, in the user's own numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Statement:
    """A quantity that `proof_checker` knows, with the instance and the limits that define it.

    Entries that are None are left out of a proof. One with an ``obstacle`` cannot be proved.
    """

    quantity: str
    instance: Mapping[str, Any]
    limits: Mapping[str, Any] = field(default_factory=dict)
    labels: Sequence[str] = ()  # of the targets
    obstacle: str = ""
