"""The linear problem on which to plan for rates. The method is in docs/rates.md."""

from typing import NamedTuple

import numpy as np

from designs import Floats, Variances
from linbai.inference.fit import Fit, factors
from linbai.inference.glm import HALF_EVENT
from linbai.inference.rates import RANGE_SHARE, noisiest_rates
from linbai.planning.errors import Errors
from linbai.planning.stage import Stage
from linbai.studies.evidence import fitted_rates, link_fit
from linbai.studies.study import Study, counts_of
from linbai.support.text import number, percent
from theory.instance import Instance
from theory.outcomes.rates import Rates
from theory.problem import Problem, is_saturated, rates_of
from theory.tangent import tangent

_MOST_SCENARIOS = 200
_SCENARIO_ENTRIES = 2e7  # scenarios × pairs of targets


class RateStage(NamedTuple):
    """A stage at the noisiest plausible rates, and what it rests on."""

    stage: Stage
    assumption: str
    given: Problem
    pilot: Fit | None = None  # on the scale of the link, where other plausible rates could matter
    noisiest: tuple[Floats, Floats] | None = None  # at the arms and at the targets

    def excess(self, counts: np.ndarray, seed: int) -> float:
        """The most by which other plausible rates raise the largest variance of these runs.

        Where settings share parameters, one whose rate is low tells less of the others.
        """
        model, problem = rates_of(self.given), self.given
        if self.pilot is None or self.noisiest is None or model is None or not counts.any():
            return 1.0
        count = int(np.clip(_SCENARIO_ENTRIES / problem.n_targets**2, 8, _MOST_SCENARIOS))
        root, rng = factors(self.pilot)[0], np.random.default_rng([seed, 4])
        errors = root @ rng.standard_normal((root.shape[1], count)) * model.dispersion**0.5
        variances = []
        for theta in self.pilot.theta + errors.T:
            drawn = [model.rates(rows @ theta) for rows in (problem.arms, problem.targets)]
            rates = [
                np.where(model.variance(own) < model.variance(most), own, most)
                for own, most in zip(drawn, self.noisiest, strict=True)
            ]
            variances.append(self._largest_variance(tangent(problem, *rates), counts))
        return max(1.0, max(variances) / self._largest_variance(self.stage.problem, counts))

    def _largest_variance(self, linear: Problem, counts: np.ndarray) -> float:
        question = self.stage.question
        pairs = question.compares_all_pairs
        rows = linear.targets if pairs else question.estimands(linear.targets)
        variances = Variances(linear.weighted_arms, rows, pairs=pairs, made=linear.arms[:0])
        errors = Errors.of(variances.points(counts.astype(float)), pairs=pairs)
        return np.inf if errors is None else (errors.widest * linear.noise_unit) ** 2


def at_plausible_rates(stage: Stage, instance: Instance | None, study: Study | None) -> RateStage:
    """From the pilot's range, or else the rates given, or else the worst that there can be."""
    problem, question, delta, _ = stage
    model = rates_of(problem)
    assert model is not None
    pilot, both = None, (problem.arms, problem.targets)
    if study and (counts := counts_of(study)):
        fit = link_fit(study, counts.working(HALF_EVENT))
        is_exact = is_saturated(problem)
        tail = (
            RANGE_SHARE
            * delta
            / (problem.n_arms + problem.n_targets * (problem.target_arms is None))
        )
        rates = [noisiest_rates(model, *fitted_rates(study, fit, rows), tail) for rows in both]
        pilot = None if is_exact else fit
        assumption = (
            f"It allows for {_range_text(model, problem, rates[0])}, the noisiest that the pilot "
            f"leaves plausible, and spends {percent(RANGE_SHARE * delta)} of the risk on that."
        )
        delta *= 1 - RANGE_SHARE
    elif instance is not None and instance.theta is not None:
        rates = [model.rates(rows @ instance.theta) for rows in both]
        assumption = (
            f"It takes the noise of the rates given: {_range_text(model, problem, rates[0])}."
        )
    elif problem.family == "binomial" and is_saturated(problem):
        rates = [np.full(len(rows), 0.5) for rows in both]
        assumption = "With no pilot, it allows for the worst-case rate of 50%."
    else:
        raise ValueError(
            f"The noise of {problem.family} outcomes depends on their rates, so this plan needs a "
            "pilot or rough totals. TrackConfidence ('linbai start --confidence') needs neither."
        )
    linear = Stage(tangent(problem, *rates), question, delta, True)
    return RateStage(linear, assumption, problem, pilot, (rates[0], rates[1]))


def _range_text(model: Rates, problem: Problem, rates: Floats) -> str:
    rate = float(rates[model.variance(rates).argmax()])
    if problem.family != "binomial":
        return f"rates up to {number(rate, 3)}"
    return f"rates {'down' if rate > 0.5 else 'up'} to {100 * rate:.3g}%"
