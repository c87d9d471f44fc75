"""Every built-in algorithm, small enough to run live, and two written as a user would."""

from dataclasses import dataclass

import numpy as np

import linbai as lb
from linbai import algorithms as alg

# Those of which saved journals and results exist.
RELEASED = {
    "GEMSc": alg.GEMSc(0.05, rounds=2, selection_budget=128),
    "GEMSm": alg.GEMSm(0.05, rounds=1, selection_budget=64),
    "GEMSb": alg.GEMSb(120, rounds=3, selection_budget=512),
    "AdaptiveGEMS": alg.AdaptiveGEMS(0.05),
    "AdaptiveGEMS-misspecified": alg.AdaptiveGEMS(0.05, misspecified=True),
    "SelectValidate": alg.SelectValidate(4000),
    "RobustGEMS": alg.RobustGEMS(0.05, eps=1.0),
    "ODLinBAI": alg.ODLinBAI(60),
    "RAGE": alg.RAGE(0.05),
    "LinGapE": alg.LinGapE(0.05),
    "BayesGap": alg.BayesGap(30),
    "Peace": alg.Peace(60),
    "Peace-iota": alg.Peace(60, criterion="iota"),
    "LinearExploration": alg.LinearExploration(60),
    "GSE": alg.GSE(60),
    "SequentialHalving": alg.SequentialHalving(60),
    "Static": alg.Static(30),
    "Static-g": alg.Static(30, design="g"),
    "Static-uniform": alg.Static(30, design="uniform"),
    "TrackBudget": alg.TrackBudget(60),
    "TrackBudget-select": alg.TrackBudget(60, select_model=True),
    "TrackBudget-validation": alg.TrackBudget(80, validation=0.5),
    "TrackConfidence": alg.TrackConfidence(0.05, eps=0.5),
}
BUILT_IN = RELEASED | {
    "GreedyGLR": alg.GreedyGLR(0.05, threshold="proved", growth=0.2),
    "LinGame": alg.LinGame(0.05, growth=0.2),
    "LazyTrackAndStop": alg.LazyTrackAndStop(0.05, growth=0.2),
    "FWS": alg.FWS(0.05, growth=0.2),
    "P1RAGE": alg.P1RAGE(60),
    "Hierarchical": alg.Hierarchical(15),
}

LIVE_INSTANCE = lb.Instance([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.5, 0]], [1, 0.1, 0.4])


def outcomes(runs, instance=LIVE_INSTANCE):
    """Results that depend on the run id alone, so that any process reproduces them."""
    return instance.means[runs["arm"]] + instance.noise_sd * 1.4 * np.sin(runs.index * 12.9898)


def finish(experiment, most_batches=400):
    for _ in range(most_batches):
        if experiment.done:
            break
        runs = experiment.ask()
        experiment.tell(runs.index, outcomes(runs))
    return experiment


@dataclass(frozen=True)
class TwoDesigns:
    """Uses designs and context.rng directly."""

    budget: int

    def run(self, problem, context):
        total = np.zeros(problem.n_arms)
        for design in (context.g_design(problem.arms), context.xy_design(problem.arms)):
            counts = design.round(self.budget // 2 - 1)
            counts[context.rng.integers(problem.n_arms)] += 1
            seen = yield lb.Batch.from_counts(counts)
            total[seen.indices] += seen.means
        context.recommend(context.argmax(total))


@dataclass(frozen=True)
class Flawed:
    """Equal replication with least squares, and one chosen flaw."""

    budget: int
    flaw: str = ""

    def run(self, problem, context):
        each = self.budget // problem.n_arms + (self.flaw == "overspends")
        seen = yield lb.Batch(np.arange(problem.n_arms), each)
        means = seen.means + (
            np.random.default_rng().normal(size=4) if self.flaw == "unseeded" else 0
        )
        scores = problem.targets @ np.linalg.lstsq(problem.arms, means)[0]
        scores = {"worst": -scores, "unit": scores.round()}.get(self.flaw, scores)
        if self.flaw != "silent":
            context.recommend(
                int(scores.argmax()) if self.flaw == "first" else context.argmax(scores)
            )
