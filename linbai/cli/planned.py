"""The option --plan, which runs a guaranteed plan in place of an algorithm."""

from typing import Any

import linbai as lb


def check_flags(
    guaranteed: bool, looks: int, block_size: int | None, flags: dict[str, Any]
) -> None:
    """Refuse a plan's flags without one, and the other methods' ``flags`` with one."""
    if not guaranteed and (looks != 1 or block_size is not None):
        raise ValueError(
            "--looks and --block-size need --plan. The other methods take --batch-size and "
            "--batch-effects."
        )
    if guaranteed and any(value is not None for value in flags.values()):
        raise ValueError(
            "--batch-size, --batch-effects and --learn-noise do not apply to --plan, which "
            "takes --looks and --block-size."
        )


def plan_to_run(subject: Any, confidence: float | None, seed: int | None, **options: Any) -> Any:
    """The plan, without its optional estimates."""
    level = 0.95 if confidence is None else confidence
    return lb.plan(
        subject, confidence=level, rng=seed or 0, estimates=False, progress=True, **options
    )
