"""Both stages of a screened plan, on pilots drawn afresh."""

import warnings

import numpy as np
import pandas as pd

import linbai as lb


def screened_misses(means, per_arm, eps, confidence, pilots, seed=0):
    """Each pilot's chance of ending over eps from the best, for independent arms with sd 1."""
    rng, means, chances = np.random.default_rng(seed), np.asarray(means, dtype=float), []
    arms = np.repeat(np.arange(len(means)), per_arm)
    for _ in range(pilots):
        table = pd.DataFrame({"a": [f"arm{at}" for at in arms], "y": rng.normal(means[arms])})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lb.StudyWarning)
            study = lb.from_table(table, "y ~ a", goal="max", misfit="none")
            plan = lb.plan(study, eps=eps, confidence=confidence, screen=True, rng=0)
        kept = plan.contenders
        averages = rng.normal(
            means[kept], np.maximum(plan.allocation[kept], 1) ** -0.5, (2000, len(kept))
        )
        chances.append(np.mean(means[kept[averages.argmax(axis=1)]] < means.max() - eps))
    return np.array(chances)
