"""How often each setting's runs fail. Every statement is about the runs that succeed."""

import numpy as np
import pandas as pd

from linbai.live.state import State
from linbai.studies.grounds import about_successes


def failure_rates(state: State) -> pd.DataFrame | None:
    """See `Status.failure_rates`."""
    runs = [run for run in state.results if run not in state.withdrawn]
    arms = np.array([state.run_arms[run - 1] for run in runs], dtype=np.int64)
    counts, failed = (
        np.bincount(arms),
        np.bincount(arms, [state.results[run] is None for run in runs]),
    )
    if not failed.any():
        return None
    kept = np.flatnonzero(counts)
    columns = {
        "setting": [state.problem.arm_labels[arm] for arm in kept],
        "runs": counts[kept],
        "failed": failed[kept].astype(np.int64),
        "rate": failed[kept] / counts[kept],
    }
    return pd.DataFrame(columns, index=pd.Index(kept, name="arm"))


def failures_text(rates: pd.DataFrame | None) -> str:
    """What failed runs mean for any statement; empty if there are none."""
    return (
        "" if rates is None else about_successes(rates["setting"], rates["failed"], rates["runs"])
    )
