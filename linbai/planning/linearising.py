"""Plan on a linear problem where the noise follows the means. For rates, see docs/rates.md."""

from dataclasses import dataclass, replace

import numpy as np

from designs import Floats, Variances
from linbai.models import Fit, linearised
from linbai.models.fit import factors
from linbai.models.glm import HALF_EVENT
from linbai.models.linearising import fitted_rates
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Solution
from linbai.studies.study import Study, model_of_table, runs_of
from linbai.support.text import number, percent
from theory import Instance, Problem, is_saturated, with_noise
from theory.misfit import AnyMeans
from theory.noise import Bounded, Rates
from theory.noise.base import RANGE_SHARE, Linearised
from theory.problem import are_arms, rate_rows, with_misfit
from theory.tangent import tangent

_MOST_SCENARIOS = 200
_SCENARIO_ENTRIES = 2e7  # scenarios × pairs of targets

Both = tuple[Floats, Floats]  # rates at the arms, and at the `rate_rows`


@dataclass(frozen=True, eq=False)
class Linearise(Reduction):
    """Take the sds that the noise finds plausible, given the pilot."""

    study: Study | None

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        if self.study is None or not self.study.has_outcomes:
            raise ValueError("This noise depends on the means, so a plan needs a pilot.")
        problem, risk = planning.problem, RANGE_SHARE * planning.delta
        noise = linearised(model_of_table(self.study).problem, runs_of(self.study), risk).noise
        linear = with_noise(problem, noise.at(np.arange(problem.n_arms)))
        return plainer(replace(planning, problem=linear, delta=planning.delta - risk))


@dataclass(frozen=True, eq=False)
class OwnRates(Reduction):
    """Without an exact formula: each arm at the noisiest rate that its own runs leave."""

    noise: Rates
    study: Study

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        problem, risk, family = planning.problem, RANGE_SHARE * planning.delta, self.noise.family
        if not self.study.has_outcomes:
            rates, assumption = _without_a_pilot(self.noise, problem.n_arms)
        else:
            runs, rewards = (
                own[: problem.n_arms] for own in runs_of(self.study).totals(problem.n_arms)
            )
            events, runs = family.sign * rewards / family.dispersion, runs / family.dispersion
            rates = family.noisiest(events, runs, risk / problem.n_arms)
            assumption = _from_the_pilot(self.noise, rates, risk)
        linear = with_noise(problem, Bounded(self.noise.sds(rates), self.noise.df))
        linear = with_misfit(linear, AnyMeans())  # the departures' sizes are on the link
        found = plainer(replace(planning, problem=linear, delta=planning.delta - risk))
        return replace(found, assumption=assumption)


@dataclass(frozen=True, eq=False)
class LineariseRates(Reduction):
    """Take the rates at their noisiest plausible values: from the pilot's range, or else as they
    are given, or else the worst that there can be.
    """

    noise: Rates
    instance: Instance | None
    study: Study | None

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        problem, pilot, risk = planning.problem, None, 0.0
        if self.study and self.study.has_outcomes:
            model, risk = model_of_table(self.study, evenly=True), RANGE_SHARE * planning.delta
            pilot = model.coefficients(runs_of(self.study), HALF_EVENT)
        rates, assumption = self._noisiest(problem, pilot, risk)
        planning = replace(planning, delta=planning.delta - risk)
        found = plainer(replace(planning, problem=self._tangent(problem, rates)))
        runs = found.best.counts + planning.made.totals(problem.n_arms)[0]
        if pilot and runs.any() and not is_saturated(problem):
            excess = self._excess(planning, pilot, rates, runs)
            if excess > 1:
                found = plainer(replace(planning, problem=self._tangent(problem, rates, excess)))
        return replace(found, assumption=assumption)

    def _noisiest(self, problem: Problem, pilot: Fit | None, risk: float) -> tuple[Both, str]:
        """The rates, and a sentence on where they came from."""
        noise, both = self.noise, (problem.arms, rate_rows(problem))
        if pilot:
            tail = risk / (problem.n_arms + len(both[1]) * (not are_arms(problem)))
            arms, targets = (noise.noisiest(*fitted_rates(problem, pilot, x), tail) for x in both)
            return (arms, targets), _from_the_pilot(noise, arms, risk)
        if self.instance is not None and self.instance.theta is not None:
            arms, targets = (noise.family.rates(rows @ self.instance.theta) for rows in both)
            span = _range_text(noise, arms)
            return (arms, targets), f"It takes the noise of the rates given: {span}."
        rates, assumption = _without_a_pilot(noise, problem.n_arms, is_free=is_saturated(problem))
        return (rates, np.full(len(both[1]), rates[0])), assumption

    def _tangent(self, problem: Problem, rates: Both, excess: float = 1.0) -> Problem:
        bounded = Bounded(self.noise.sds(rates[0]) * excess**0.5, self.noise.df)
        return tangent(problem, Linearised(bounded, rates))

    def _excess(self, planning: PlanningProblem, pilot: Fit, noisiest: Both, runs: Floats) -> float:
        """The most by which other plausible rates raise the largest variance of these runs.

        Where settings share parameters, one whose rate is low tells less of the others.
        """
        problem, question, family = planning.problem, planning.question, self.noise.family

        def largest_variance(rates: Both) -> float:
            linear, pairs = self._tangent(problem, rates), question.compares_all_pairs
            rows = linear.targets if pairs else question.estimands(linear.targets)
            variances = Variances(linear.weighted_arms, rows, pairs=pairs, made=linear.arms[:0])
            return variances.largest(runs) * linear.noise_unit**2

        def variance_at(theta: Floats) -> float:
            drawn = (family.rates(rows @ theta) for rows in (problem.arms, rate_rows(problem)))
            arms, targets = (
                np.where(family.variance(own) < family.variance(most), own, most)
                for own, most in zip(drawn, noisiest, strict=True)
            )
            return largest_variance((arms, targets))

        count = int(np.clip(_SCENARIO_ENTRIES / problem.n_targets**2, 8, _MOST_SCENARIOS))
        root, rng = factors(pilot)[0], np.random.default_rng([planning.seed, 4])
        errors = root @ rng.standard_normal((root.shape[1], count)) * family.dispersion**0.5
        return max(map(variance_at, pilot.theta + errors.T)) / largest_variance(noisiest)


def _without_a_pilot(noise: Rates, count: int, *, is_free: bool = True) -> tuple[Floats, str]:
    """The worst case, which there is only for yes/no outcomes with a free rate at each setting."""
    if noise.name == "binomial" and is_free:
        return np.full(count, 0.5), "With no pilot, it allows for the worst-case rate of 50%."
    raise ValueError(
        f"The noise of {noise.name} outcomes depends on their rates, so this plan needs a "
        "pilot or rough totals. TrackConfidence ('linbai start --confidence') needs neither."
    )


def _from_the_pilot(noise: Rates, rates: Floats, risk: float) -> str:
    return (
        f"It allows for {_range_text(noise, rates)}, the noisiest that the pilot leaves "
        f"plausible, and spends {percent(risk)} of the risk on that."
    )


def _range_text(noise: Rates, rates: Floats) -> str:
    rate = float(rates[noise.family.variance(rates).argmax()])
    if noise.name != "binomial":
        return f"rates up to {number(rate, 3)}"
    return f"rates {'down' if rate > 0.5 else 'up'} to {100 * rate:.3g}%"
