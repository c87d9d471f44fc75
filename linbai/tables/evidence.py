"""A study's own runs as evidence: to analyse, to screen by, or to begin an experiment from."""

import numpy as np

from designs import Information
from linbai.inference.fit import Fit, covers, solve
from linbai.protocol.messages import EarlierRuns
from linbai.tables.pilot import Pilot
from linbai.tables.study import Study, pilot_of

_REAL_DIRECTION = 1e-9  # of the rows' size; less is what rounding leaves of a direction they lack


def reward_fit(study: Study) -> Fit:
    """The fit to the pilot's rewards, in which each block has the same weight if it can have."""
    pilot = pilot_of(study)
    return _fit(study, pilot.with_equal_blocks() if weighs_blocks_equally(study) else pilot)


def weighs_blocks_equally(study: Study) -> bool:
    """False without blocks, or where their equal average is beyond the model, as it is when one
    kind of block is nested unevenly in another.
    """
    pilot, targets = pilot_of(study), study.problem.targets
    if (even := pilot.with_equal_blocks()) is pilot:
        return False
    return bool((covers(_fit(study, even), targets) >= covers(_fit(study, pilot), targets)).all())


def earlier_runs(study: Study) -> EarlierRuns:
    """What the pilot says of all that new runs, in a block of their own, can measure."""
    rows, outcomes = pilot_of(study).information_rows(new_block=True)
    both = np.column_stack([rows, study.sign * outcomes])
    span = Information.of(study.problem.arms, np.ones(study.problem.n_arms))
    if not span.covers(rows).all():  # effects that only the pilot has are set aside like blocks
        blind = span.blind_directions()
        sizes = np.linalg.norm(np.abs(rows) @ np.abs(blind), axis=0)
        axes, singular, _ = np.linalg.svd(
            rows @ blind / (sizes + (sizes == 0)), full_matrices=False
        )
        axes, size = axes[:, singular > _REAL_DIRECTION], np.abs(both).max(axis=0)
        both -= axes @ (axes.T @ both)
        both[:, np.abs(both).max(axis=0) < _REAL_DIRECTION * size] = 0
    if len(both) > (dim := study.problem.dim):
        both = np.asarray(np.linalg.qr(both, mode="r"))[:dim]
    return EarlierRuns(both[:, :-1], both[:, -1], len(rows))


def _fit(study: Study, pilot: Pilot) -> Fit:
    rows, outcomes = pilot.information_rows()
    information = Information.of(rows, np.ones(len(rows)))
    return solve(information, rows, study.sign * outcomes, study.problem.noise_sd)
