"""A single run, round by round."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from designs import Ints, as_count, check_solver, numerics
from linbai.protocol import Algorithm, Batch, Context
from linbai.simulation.rewards import Rewards
from linbai.simulation.trial import Trial, Truth
from linbai.support.seeds import Rng, as_seed
from linbai.support.text import Readable, table
from theory import Question

_MOST_ROWS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Run(Readable):
    """One trial in full. The first six attributes are those of `simulate`.

    Attributes
    ----------
    counts : ndarray, shape (n_arms,)
        The pulls of each arm.
    survivors : ndarray or None
        The targets still in at the end, for methods that return a set.
    trace : DataFrame
        A row per batch: what the algorithm noted (``stage``, ``round``, ``dimension``, the number
        of ``survivors``), the ``pulls``, the ``samples`` so far, the target ``recommended`` before
        it, and in full the ``survivor_indices`` and the ``allocation`` {arm: pulls}.
    selected : tuple of int
        Every target in the answer, best first.
    """

    recommended: int
    correct: bool
    regret: float
    samples: int
    stopped: bool
    settled_at: float
    counts: Ints
    survivors: Ints | None
    trace: pd.DataFrame
    selected: tuple[int, ...] = ()

    def __str__(self) -> str:
        shown = self.trace.drop(columns=["survivor_indices", "allocation"], errors="ignore")
        more = f"\n... and {len(shown) - 40:,} more batches" if len(shown) > 40 else ""
        ending = "stopped" if self.stopped else "reached the horizon"
        one = self.recommended >= 0 and len(self.selected) <= 1
        answer = f"target {self.recommended}" if one else f"the targets {list(self.selected)}"
        return (
            f"{table(shown.head(40))}{more}\nIt {ending} after {self.samples:,} samples and "
            f"recommends {answer}, with regret {self.regret:.4g}."
        )


@numerics()
def run(
    instance: Truth,
    algorithm: Algorithm,
    *,
    horizon: int | None = None,
    rng: Rng = None,
    solver: str = "auto",
    rewards: Rewards = "gaussian",
    trial: int = 0,
    question: Question | None = None,
) -> Run:
    """Run once and keep the trace. With the same seed, this is that ``trial`` of `simulate`.

    It is scored by ``question``, or else by its own. The trace keeps the first 100,000 batches.

    Parameters
    ----------
    instance : Instance or callable
    algorithm : object
        One of `linbai.algorithms`, or your own.
    horizon, rng, solver, rewards, question
        As in `simulate`.
    trial : int
        Which of the seed's trials to run.

    Examples
    --------
    >>> from linbai import algorithms, instances
    >>> result = run(instances.soare(8, 0.5), algorithms.ODLinBAI(1000), rng=0)
    >>> result.trace["survivors"].tolist()
    [9, 4, 2]
    """
    horizon = None if horizon is None else as_count("horizon", horizon)
    setup = Trial(
        instance, algorithm, as_seed(rng), horizon, rewards, check_solver(solver), question
    )
    trial = as_count("trial", trial, least=0)
    counts = np.zeros(setup.instance(trial).problem.n_arms, dtype=np.int64)
    rows: list[dict[str, Any]] = []
    final: dict[str, Any] = {}

    def watch(context: Context, batch: Batch | None) -> None:
        if batch is None:
            final.update(context.notes)
            return
        np.add.at(counts, batch.indices, batch.counts)  # an arm is listed once for each block
        if len(rows) < _MOST_ROWS:
            rows.append({"batch": len(rows) + 1} | _trace_row(context, batch))

    outcome = setup.run(trial, watch)
    trace = pd.DataFrame(rows, columns=None if rows else ["batch", "pulls", "samples"])
    survivors = final.get("output") if outcome.stopped else None
    return Run(*outcome[:6], counts, survivors, trace.convert_dtypes(), outcome.answer)


def _trace_row(context: Context, batch: Batch) -> dict[str, Any]:
    row = dict(context.notes)
    if np.ndim(row.get("survivors", 0)):
        row |= {"survivors": len(row["survivors"]), "survivor_indices": row["survivors"]}
    merged = batch if batch.blocks is None else Batch(batch.indices, batch.counts)
    return row | {
        "pulls": batch.total,
        "samples": context.spent + batch.total,
        "recommended": context.recommendation,
        "allocation": dict(zip(merged.indices.tolist(), merged.counts.tolist(), strict=True)),
    }
