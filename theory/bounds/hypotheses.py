"""Refuse a bound whose theorem does not apply."""

from theory.instance import Instance, require_instance


class NotApplicableError(ValueError):
    """The theorem does not apply to this instance or these settings."""


def require(condition: bool, message: str) -> None:
    """Raise `NotApplicableError` unless a hypothesis holds."""
    if not condition:
        raise NotApplicableError(message)


def require_papers_noise(instance: Instance) -> None:
    """Refuse unequal or non-Gaussian noise, which the papers' proofs do not cover."""
    require(
        isinstance(require_instance(instance).problem.noise_sd, float),
        "It needs Gaussian noise with one sd for every arm.",
    )
