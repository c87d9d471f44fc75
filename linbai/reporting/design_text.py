"""A design, its whole runs or a user's own design, as text."""

import math

from linbai.planning.sharing import MEANINGS, Sharing
from linbai.studies.study import unpack
from linbai.support import text

_BRIEF_ROWS, _FULL_ROWS = 10, 1000


def sharing_text(sharing: Sharing, *, brief: bool) -> str:
    """What the design does, its proof, its efficiency, and the settings that it uses most."""
    request = sharing.request
    read = " ".join(given.reading for given in (request.made, request.score) if given)
    parts = [text.paragraph(part) for part in (read, _optimum(sharing), _rating(sharing)) if part]
    return "\n\n".join([*parts, _settings(sharing, _BRIEF_ROWS if brief else _FULL_ROWS)])


def _optimum(sharing: Sharing) -> str:
    design, request = sharing.design, sharing.request
    name = "rho" if request.criterion == "rho" else design.criterion
    allowed = "allowed " if request.caps or request.constraints else ""
    opening = (
        f"The {name} design minimises {MEANINGS[request.criterion]}. Its value is "
        f"{design.value:.8g}, and no {allowed}design has less than {design.lower_bound:.8g} "
        f"(solver: {design.solver})."
    )
    if request.criterion == "rho":
        return opening
    sd = "noise sd" if unpack(sharing.subject)[0].noise.has_one_sd else "largest noise sd"
    amount = "n runs" if sharing.costs is None else "n to spend"
    if request.made or request.reuse_pilot:
        amount = f"these {amount.replace('runs', 'new runs')}, and the runs already made"
    return f"{opening} With {amount}, that quantity is the value times ({sd})^2 / n."


def _rating(sharing: Sharing) -> str:
    counts, blocks, efficiency = sharing.counts, sharing.blocks, sharing.efficiency
    if efficiency is None:
        return ""
    runs = "shares" if counts is None else f"{counts.sum():,} runs"
    subject = f"{'Your' if sharing.request.score else 'These'} {runs}"
    if blocks is not None:
        subject += f" in {len(blocks):,} blocks" if len(blocks) > 1 else " in 1 block"
    subject += "" if sharing.cost is None else f" cost {sharing.cost:,.10g} and"
    if not efficiency:
        return f"{subject} have an efficiency of 0: they cannot estimate all that it needs."
    shown = math.floor(1000 * efficiency + 0.01) / 10  # rounded down, but for the solver's 1e-6
    limit = "fractions of runs" if blocks is None else "fractions of runs and has no blocks"
    bound = "that bound" if counts is None else f"that bound, which allows {limit}"
    return f"{subject} have an efficiency of at least {shown:g}% against {bound}."


def _settings(sharing: Sharing, most: int) -> str:
    rows, counts = sharing.table(), sharing.counts
    is_used = rows.share >= 1e-3 / len(rows)
    if counts is not None:
        is_used = (counts > 0) | (is_used & bool(sharing.request.score))
    used = rows[is_used].round({"share": 6})
    used = used.sort_values("share" if counts is None else "runs", ascending=False, kind="stable")
    if sharing.request.score:
        used = used.rename(columns={"share": "optimal share", "runs": "your runs"})
    elif sharing.blocks is not None:
        used = sharing.block_table()
    where = "--details or --output" if most < _FULL_ROWS else "--output"
    more = f"\n... and {len(used) - most:,} more rows; see {where}" if len(used) > most else ""
    return text.table(used.head(most)) + more
