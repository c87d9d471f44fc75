"""How the papers' algorithms divide a budget. Their bounds and their code share these."""

import math


def floor_w(x: float) -> int:
    """⌊W(x)⌋ of Algorithm 4: the largest p ≥ 0 with p·2^p ≤ x.

    >>> [floor_w(x) for x in (1, 2, 7.9, 8, 24)]
    [0, 1, 1, 2, 3]
    """
    p = 0
    while (p + 1) * 2 ** (p + 1) <= x:
        p += 1
    return p


def ceil_log(x: float, base: int = 2) -> int:
    """⌈log_base x⌉, and 0 for x ≤ 1; exact at powers of the base."""
    power = 0
    while base**power < x:
        power += 1
    return power


def od_linbai_phases(rank: int, n_arms: int) -> tuple[list[int], int]:
    """The survivors after each phase of OD-LinBAI, and the pulls that it sets aside for rounding.

    Each phase then has m = (budget − set aside) / phases to share out.

    >>> od_linbai_phases(10, 11)
    ([5, 3, 2, 1], 21)
    """
    survivors = [math.ceil(rank / 2**phase) for phase in range(1, max(ceil_log(rank), 1) + 1)]
    return survivors, min(n_arms, rank * (rank + 1) // 2) + sum(survivors[:-1])
