"""Deliberate faults, each with the claims that must catch it.

To add one, add a line to `MUTANTS`. Every claim needs at least one. A fault is brought in by
`wraps` (a patched function or method), `edits` (changed source), `substitutes` (a subclass, through
`with_algorithm`) or `scales` (a wrong constant in the statement). Patch names that callers use, and
not the insides of a solver.
"""

import inspect
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pkgutil import resolve_name

import numpy as np

import linbai as lb
from linbai import algorithms as alg
from linbai.algorithms.ours.vigilance import Doubts, Vigilance

GEMS = "linbai.algorithms.papers.gems"
ADAPTIVE = "linbai.algorithms.papers.adaptive_gems"
SELECT = "linbai.algorithms.papers.select_validate"
HALVING = "linbai.algorithms.rivals.halving"
SENSITIVITY, WIDTH = "theory.sensitivity", "theory.gaussian_width"
SURVIVORS = "linbai.algorithms.elimination:Survivors"


@dataclass(frozen=True)
class Mutant:
    """``bring_in(monkeypatch, claim)`` makes the fault, and returns the claim to verify."""

    claims: str
    bring_in: Callable


def _put(monkeypatch, target, make):
    """Replace a method, or a function in every module that has imported it."""
    module, _, path = target.partition(":")
    owner, _, name = path.rpartition(".")
    original = resolve_name(target)
    modules = [
        each
        for key, each in list(sys.modules.items())
        if key.partition(".")[0] in ("designs", "theory", "linbai")
        and vars(each).get(name) is original
    ]
    mutated = make(original)
    for holder in [resolve_name(f"{module}:{owner}")] if owner else modules:
        monkeypatch.setattr(holder, name, mutated)


def wraps(target, fault):
    """Call ``fault(original, ...)`` in its place."""

    def bring_in(monkeypatch, claim):
        _put(monkeypatch, target, lambda original: lambda *a, **k: fault(original, *a, **k))
        return claim

    return bring_in


def returns(target, change):
    """Pass its result through ``change``."""
    return wraps(target, lambda original, *a, **k: change(original(*a, **k)))


def edits(target, old, new):
    """Recompile a function with one piece of its source changed."""

    def make(original):
        source = inspect.getsource(original)
        assert source.count(old) == 1, f"{target} no longer has {old!r}: update the mutant"
        scope = {}
        exec(textwrap.dedent(source.replace(old, new)), inspect.unwrap(original).__globals__, scope)
        return scope[original.__name__]

    def bring_in(monkeypatch, claim):
        _put(monkeypatch, target, make)
        return claim

    return bring_in


def substitutes(make, **options):
    return lambda _, claim: claim.with_algorithm(make, **options)


def subclass(**methods):
    """The paper's algorithm with these methods overridden."""

    def make(algorithm, _):
        settings = {field.name: getattr(algorithm, field.name) for field in fields(algorithm)}
        return type("Mutant", (type(algorithm),), methods)(**settings)

    return substitutes(make)


def scales(factor):
    return lambda _, claim: claim.strengthened(factor)


def times(factor):
    """A design whose whole bracket is off by this factor."""
    return lambda design: replace(
        design, value=design.value * factor, lower_bound=design.lower_bound * factor
    )


def lopsided(counts):
    kept = -(-counts // 4)
    kept[counts.argmax()] += (counts - kept).sum()
    return kept


def width(factor):
    return wraps("linbai.inference.intervals:beaten", lambda f, fit, y, w: f(fit, y, w * factor))


def margin(factor):
    return edits(f"{SURVIVORS}.eliminate", ">= margin", f">= margin * {factor}")


def on_scaled_rewards(run, factor):
    """``run``, shown every reward multiplied by this."""

    def scaled(self, problem, context):
        steps, seen = run(self, problem, context), None
        while True:
            try:
                batch = steps.send(seen)
            except StopIteration as end:
                return end.value
            seen = yield batch
            seen = replace(seen, sums=seen.sums * factor, sums_of_squares=None)

    return scaled


def rewards_times(factor, name):
    def bring_in(monkeypatch, claim):
        kind = next(each for each in getattr(alg, name).__mro__ if "run" in vars(each))
        monkeypatch.setattr(kind, "run", on_scaled_rewards(kind.run, factor))
        return claim

    return bring_in


def halves_the_noise(monkeypatch, claim):
    """And never checks it against the runs, which would put the fault right."""
    monkeypatch.setattr(Vigilance, "about", lambda _, answer, found: Doubts(answer))
    return rewards_times(2, "TrackConfidence")(monkeypatch, claim)


@dataclass(frozen=True)
class Peeks:
    """Pulls once, and answers from the truth."""

    question: object
    means: object

    def conduct(self):
        return lb.Conduct(question=self.question)

    def run(self, problem, context):
        yield lb.Batch([0], 1)
        context.recommend(self.question.answer(self.means))


def peeks(algorithm, instance):
    return Peeks(algorithm.conduct().question, instance.target_means)


def mostly_errs(self, problem, context):
    """Every round is right, but five answers in six are drawn from the eliminated targets."""
    survivors = yield from self.eliminate(problem, context)
    out = np.setdiff1d(np.arange(problem.n_targets), survivors.indices)
    errs = len(out) and context.rng.random() < 5 / 6
    context.recommend(int(context.rng.choice(out)) if errs else survivors.leader(context))


def silently(run):
    """``run`` with nothing noted, so that only its batches and its answer can give it away."""

    def quiet(self, problem, context):
        context.note = lambda **_: None
        return run(self, problem, context)

    return quiet


def all_of(*faults):
    def bring_in(monkeypatch, claim):
        for fault in faults:
            claim = fault(monkeypatch, claim)
        return claim

    return bring_in


_SELECTING = "lemma1 lemma2 lemma8 lemma9 theorem3 theorem4 theorem5 theorem6"
_SILENT = subclass(run=silently(alg.GEMSc.run))
_FULL_MODEL = wraps(f"{SURVIVORS}.select_dimension", lambda _, own, *__: own.problem.dim)
_OVERSPENDS = returns("designs:Design.round", lambda counts: counts + (counts > 0))
_EQUIVALENCES = " ".join(f"equivalence_{name}" for name in ("d", "a", "i", "e", "g", "xy"))
_HARDNESS = "theory.complexities:hardness"
_RHO, _IOTA, _XY = (f"theory.complexities:{name}" for name in ("rho_star", "iota_star", "iota_xy"))
_THEOREM_4 = "theory.bounds:select_validate_error"
_GAMMA = "theory.misspecification:gamma"

MUTANTS = {
    # The parts that the elimination methods share
    "width doubled": Mutant("lemma1 theorem3 rage", width(2)),
    "width halved": Mutant("lemma1 theorem3 rage", width(0.5)),
    "width 2% too large": Mutant("lemma1 rage", width(1.02)),
    "width 2% too small": Mutant("lemma1 rage", width(0.98)),
    "width halved, with no notes": Mutant("lemma1", all_of(width(0.5), _SILENT)),
    "margin doubled": Mutant("lemma2 lemma8 lemma9 theorem4 theorem5 theorem6", margin(2)),
    "margin 2% too large": Mutant("lemma2 lemma8 lemma9", margin(1.02)),
    "margin 2% too small": Mutant("lemma2 lemma8 lemma9", margin(0.98)),
    "no model selection": Mutant(_SELECTING, _FULL_MODEL),
    "no model selection, with no notes": Mutant("lemma1", all_of(_FULL_MODEL, _SILENT)),
    "OPT falls back to d = 1": Mutant(
        "lemma1 theorem3", returns("linbai.algorithms.elimination:opt", lambda d: d or 1)
    ),
    "OPT is one short": Mutant(
        "lemma1 lemma2", returns("linbai.algorithms.elimination:opt", lambda d: d and max(d - 1, 1))
    ),
    "rounding overspends": Mutant("eq3 lemma2 halving_rules", _OVERSPENDS),
    "rounding underspends": Mutant(
        "eq3 lemma1 rage", wraps("designs:Design.round", lambda f, own, n: f(own, n - n // 20))
    ),
    "rounding moves most runs to one arm": Mutant("eq3", returns("designs:Design.round", lopsided)),
    "equal replication for the XY design": Mutant(
        "lemma1 lemma2 rage theorem2 halving_rules",
        returns(
            "linbai.protocol:Context.xy_design",
            lambda design: replace(design, weights=0 * design.weights + 1 / len(design.weights)),
        ),
    ),
    "r_d is d": Mutant(
        "lemma1 lemma2", wraps("theory.complexities:rounding_samples", lambda _, d, z: d / z)
    ),
    "the worst survivor is recommended": Mutant(
        "lemma2 rage", edits(f"{SURVIVORS}.leader", "(self.estimates)", "(-self.estimates)")
    ),
    "the fit ignores the noise sd": Mutant(
        "lemma1", edits("linbai.models.fit:solve", "totals / noise_sd", "totals")
    ),
    # GEMS and RAGE
    "GEMS mostly errs": Mutant("lemma1 lemma2 lemma8 lemma9", subclass(run=mostly_errs)),
    "δ_k is δ": Mutant("lemma1 lemma8", edits(f"{GEMS}:GEMSc.eliminate", " * k**2", "")),
    "GEMS-m's rounds are GEMS-c's": Mutant(
        "lemma8 theorem5", edits(f"{GEMS}:GEMSc._batch", "8 if", "2 if")
    ),
    "GEMS-b skips its last round": Mutant(
        "lemma2", edits(f"{GEMS}:GEMSb.eliminate", "self.rounds + 1", "self.rounds")
    ),
    "RAGE's union is over the survivors": Mutant(
        "rage",
        edits("linbai.algorithms.rivals.rage:RAGE.run", "problem.n_targets", "len(survivors)"),
    ),
    # Algorithms 2, 7 and 4
    "Algorithm 2 keeps δ in every loop": Mutant(
        "theorem3", edits(f"{ADAPTIVE}:AdaptiveGEMS.run", " / (2 * loop**3)", "")
    ),
    "Algorithm 2 goes on after a singleton": Mutant(
        "theorem3", edits(f"{ADAPTIVE}:AdaptiveGEMS.run", "break", "pass")
    ),
    "Algorithm 2 takes any subroutine's leader": Mutant(
        "theorem3", edits(f"{ADAPTIVE}:AdaptiveGEMS.run", "if survivors.are_one()", "if True")
    ),
    "Algorithm 7 validates half as much": Mutant(
        "theorem5", edits(f"{ADAPTIVE}:RobustGEMS.run", "8 * math", "4 * math")
    ),
    "validation is ignored": Mutant(
        "theorem4 theorem5 theorem6", edits(f"{SELECT}:validate", "context.argmax(means)", "0")
    ),
    "Algorithm 4 validates its last pick alone": Mutant(
        "theorem4", edits(f"{SELECT}:SelectValidate.run", "unique(picks)", "unique(picks[-1:])")
    ),
    "W is one short": Mutant(
        "theorem4", returns("theory.schedules:floor_w", lambda p: p and p - 1)
    ),
    # Halving
    "OD-LinBAI keeps one too many": Mutant(
        "od_linbai",
        returns(
            "theory.schedules:od_linbai_phases",
            lambda plan: ([n + (n > 1) for n in plan[0]], plan[1]),
        ),
    ),
    "OD-LinBAI pulls equally": Mutant(
        "od_linbai",
        returns("linbai.algorithms.papers.od_linbai:_sparse_weights", lambda w: 0 * w + 1 / len(w)),
    ),
    "halving pools its phases": Mutant(
        "od_linbai halving_rules",
        edits(
            "linbai.algorithms.halving:FittedHalving._phases",
            "observation, recurring",
            "Runs.of(*phases), recurring",
        ),
    ),
    "GSE minimises": Mutant("halving_rules", rewards_times(-1, "GSE")),
    "LinearExploration keeps the first design": Mutant(
        "halving_rules", edits(f"{HALVING}:LinearExploration.run", "targets[survivors]", "targets")
    ),
    "Sequential Halving keeps the worse half": Mutant(
        "halving_rules", edits(f"{HALVING}:SequentialHalving.run", "top(means", "top(-means")
    ),
    # Static designs, tracking and the lower bounds
    "Static minimises": Mutant("theorem2", rewards_times(-1, "Static")),
    "TrackConfidence takes the noise to be half": Mutant("track_confidence", halves_the_noise),
    "the method sees the truth": Mutant(
        "lemma3 theorem1 characteristic_time_bound theorem2", substitutes(peeks, steps=False)
    ),
    "standard errors are halved": Mutant(
        "tail_bound",
        returns(
            "linbai.models.fit:Fit.estimate",
            lambda found: found._replace(standard_error=found.standard_error / 2),
        ),
    ),
    "simulated noise is too small": Mutant(
        "tail_bound",
        wraps(
            "theory.outcomes:Gaussian.sample",
            lambda f, own, means, counts, rng: (f(own, means, counts, rng) + means * counts) / 2,
        ),
    ),
    # The upper bounds
    "B is a sixty-fourth of what suffices": Mutant(
        "lemma1", returns("theory.bounds:least_selection_budget", lambda least: least / 64)
    ),
    "Lemma 2's exponent is 8 times too large": Mutant(
        "lemma2", edits("theory.bounds:gems_b_error", "(640 *", "(80 *")
    ),
    "Lemma 9's exponent is 64 times too large": Mutant(
        "lemma9", edits("theory.bounds:gems_b_error", "(4 if eps", "(4 / 64 if eps")
    ),
    "OD-LinBAI's 32 is 0.25": Mutant(
        "od_linbai bound_formulas", edits("theory.bounds:od_linbai_error", "(32 *", "(0.25 *")
    ),
    "Theorem 4 has no selection term": Mutant(
        "theorem4 theorem6", edits(_THEOREM_4, "selection + validation", "validation")
    ),
    "Theorem 4 has no validation term": Mutant(
        "bound_formulas", edits(_THEOREM_4, "selection + validation", "selection")
    ),
    "the static error is nearly quadrupled": Mutant(
        "theorem2", returns("theory.bounds:static_error_lower", lambda error: 3.9 * error)
    ),
    "the threshold of S_k is halved": Mutant(
        "lemma4 lemma5 prop6", edits("theory.complexities:near_best", "< 4 *", "< 2 *")
    ),
    # Complexities
    "a certificate names the wrong rival": Mutant(
        "certificate_targets",
        wraps("designs.directions:Contrasts.named", lambda f, own, ids: f(own, ids)[::-1]),
    ),
    "the rival truths go a tenth too far": Mutant(
        "alternatives",
        edits(f"{SENSITIVITY}:_rivals_of", "theta - shifts", "theta - 1.1 * shifts"),
    ),
    "the rival truths have equal weights": Mutant(
        "alternatives",
        returns(
            f"{SENSITIVITY}:hardest_rivals",
            lambda own: replace(own, weights=0 * own.weights + own.weights.mean()),
        ),
    ),
    "the gradient forgets that a target moves its gap": Mutant(
        "rho_star_gradient",
        edits(f"{SENSITIVITY}:_gradient_of", "np.outer(means, instance.theta)", "0"),
    ),
    "the gradient by the arms is 1% too large": Mutant(
        "rho_star_gradient",
        returns(f"{SENSITIVITY}:rho_star_gradient", lambda own: replace(own, arms=1.01 * own.arms)),
    ),
    "the width misplaces the best": Mutant(
        "gaussian_width",
        edits(
            f"{WIDTH}:_width_and_slopes",
            "np.zeros(program.rank)",
            "program.directions.rows[0] @ root / 2",
        ),
    ),
    "T* for ε confirms only the best": Mutant(
        "characteristic_time_eps",
        returns("theory.characteristic_time:_right_answers", lambda answers: answers[:1]),
    ),
    "ρ* is 1% too large": Mutant("prop1 eq16 characteristic_time", returns(_RHO, times(1.01))),
    "ρ* is a quarter": Mutant("lemma4 lemma5 lemma6 prop2_steps", returns(_RHO, times(0.25))),
    "ρ* forgets the gaps": Mutant(
        "prop2", wraps(_RHO, lambda _, instance, d=None, **__: lb.iota_star(instance, d))
    ),
    "ι* is doubled": Mutant("iota_sandwich", returns(_IOTA, times(2))),
    "the XY value is halved": Mutant("iota_sandwich kiefer_wolfowitz", returns(_XY, times(0.5))),
    "every design's value is 1% too small": Mutant(
        "kiefer_wolfowitz", returns("designs:minimax_design", times(0.99))
    ),
    "ρ̃* is doubled": Mutant("prop4", returns("theory.misspecification:rho_tilde", times(2))),
    "γ̃ is doubled": Mutant("prop3", returns("theory.misspecification:misspecification", times(2))),
    "γ is halved": Mutant("prop6", returns(_GAMMA, lambda gamma: gamma / 2)),
    "γ is doubled": Mutant("prop6", returns(_GAMMA, lambda gamma: gamma * 2)),
    "γ is always 2": Mutant("prop5", returns(_GAMMA, lambda _: 2.0)),
    "H1,lin runs over every target": Mutant(
        "h2_le_h1", returns(_HARDNESS, lambda sums: replace(sums, h1_lin=sums.h1))
    ),
    "H2,lin is halved": Mutant(
        "h1_le_log_h2", returns(_HARDNESS, lambda sums: replace(sums, h2_lin=sums.h2_lin / 2))
    ),
    "OD-LinBAI's exponent has log K": Mutant(
        "exponent_order",
        edits("theory.bounds:error_exponents", "lin * math.log2(d)", "lin * math.log2(n_targets)"),
    ),
    # The criteria
    "an optimal design has 2% of equal weights mixed in": Mutant(
        _EQUIVALENCES,
        returns(
            "designs:optimal_design",
            lambda own: replace(own, weights=0.98 * own.weights + 0.02 * own.weights.mean()),
        ),
    ),
    "an optimal value is 1% too small": Mutant(
        _EQUIVALENCES, returns("designs:optimal_design", times(0.99))
    ),
    "an optimal value is 1% too large": Mutant(
        _EQUIVALENCES, returns("designs:optimal_design", times(1.01))
    ),
    # Claims about numbers run none of the library, so the fault is in the statement.
    "a constant is too good": Mutant("eq21 f_k lemma7", scales(2)),
    # A misprint's check is broken if it stops refuting the misprint.
    "a misprint is let off": Mutant(
        "eq21_as_printed h1_lin_as_printed f_k_as_printed prop2_uniform_step_as_printed "
        "prop2_xy_step_as_printed prop5_as_printed lemma4_large_gaps eq16_as_printed",
        scales(1e-30),
    ),
}
