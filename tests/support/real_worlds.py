"""Ordinary kinds of data that break a formula or a Gaussian noise, and sound ones beside them.

A world takes a generator and a ``misfit``, and yields a (wrong, runs) pair for each trial.
"""

import tempfile
import warnings
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import linbai as lb
from linbai.protocol import conduct_of
from linbai.protocol.driver import Driver
from linbai.studies.study import working_problem

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
OVER = 1.01  # a gap just over eps
TRIALS_PER_PILOT = 10


def study_of(table, formula, misfit, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lb.StudyWarning)
        return lb.from_table(table, formula, goal="max", misfit=misfit, **options)


def plan_of(study, rng, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lb.StudyWarning)
        return lb.plan(study, rng=rng, estimates=False, **options)


def grid(**sizes):
    levels = [[f"{name}{at}" for at in range(size)] for name, size in sizes.items()]
    return pd.MultiIndex.from_product(levels, names=list(sizes)).to_frame(index=False)


def pilot_of(settings, draw, repeats, rng):
    arms = np.repeat(np.arange(len(settings)), repeats)
    return settings.iloc[arms].assign(y=draw(arms, rng))


def gaussian(means, sds=1.0):
    means = np.asarray(means, dtype=float)
    sds = sds * np.ones(len(means))
    return lambda arms, rng: means[arms] + sds[arms] * rng.normal(size=len(arms))


def is_wrong(pick, means, eps):
    return bool(np.max(means) - means[pick] > eps)


def search(study, method, draw, rng, most=10**7):
    """A method's pick and runs. With a family, ``draw`` takes the trials too, and gives totals."""
    problem, conduct = working_problem(study), conduct_of(method)
    context = lb.Context(problem, rng, limit=conduct.most_pulls, solver="newton")
    driver, seen = Driver(method, conduct, problem, context), None
    while (batch := driver.advance(seen)) is not None and context.spent + batch.total <= most:
        if problem.family:
            seen = lb.Observation(
                batch.indices, batch.counts, 1.0 * draw(batch.indices, batch.counts, rng)
            )
        else:
            entries = np.repeat(np.arange(len(batch.counts)), batch.counts)
            y = draw(batch.indices[entries], rng)
            seen = lb.Observation(
                batch.indices, batch.counts, np.bincount(entries, y), np.bincount(entries, y * y)
            )
        context.spent += batch.total
    return context.recommendation, context.spent


def live(study, method, draw, rng, *, top_up=True):
    """The last status and the runs, after any further ones that it asks for. NaN is a failure."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", lb.StudyWarning)
        experiment, spent = lb.Experiment.create(f"{folder}/e.jsonl", study, method, rng=rng), 0
        while True:
            while len(runs := experiment.ask()):
                trials = [runs["trials"].to_numpy()] if "trials" in runs else []
                y = draw(runs["arm"].to_numpy(), *trials, rng)
                experiment.fail(runs.index[np.isnan(y)])
                experiment.tell(runs.index[~np.isnan(y)], y[~np.isnan(y)])
                spent += int(trials[0].sum()) if trials else len(runs)
            status = experiment.status()
            if not (top_up and status.runs_to_finish):
                return status, spent
            experiment.raise_budget(spent + status.runs_to_finish)


def searches(study_for, draw, means, eps, rng):
    while True:
        pick, runs = search(study_for(), lb.algorithms.TrackConfidence(0.05, eps=eps), draw, rng)
        yield is_wrong(pick, means, eps), runs


def plans(study_for, draw, means, eps, rng):
    for trial in count():
        if not trial % TRIALS_PER_PILOT:
            plan = plan_of(study := study_for(), rng, eps=eps)
        status, runs = live(study, plan, draw, rng)
        yield is_wrong(status.recommendation, means, eps), runs


def analyses(table_for, formula, misfit, best, **options):
    """Wrong is to rule out the best, or one named beforehand among several that tie."""
    while True:
        table = table_for()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lb.StudyWarning)
            found = lb.analyze(study_of(table, formula, misfit, **options))
        yield best not in found.contenders, len(table)


# ---- The formula is wrong


@cache
def yields(name):
    """A published table's complete rows, and its main effects."""
    if name == "Suzuki":
        table = pd.read_csv(DATA / "suzuki.csv")
        factors = [column for column in table if column.lower().endswith("smiles")]
    else:
        table = pd.read_csv(DATA / "buchwald_hartwig_data_table.csv")
        factors = ["base", "ligand", "aryl_halide", "additive"]
    table = table.dropna(subset=[*factors, "yield"]).reset_index(drop=True)
    return table[factors], table["yield"].to_numpy(), "~ " + " + ".join(factors)


def real_search(name, eps):
    def world(rng, misfit):
        settings, means, formula = yields(name)
        study = study_of(settings, formula, misfit, noise_sd=5)
        return searches(lambda: study, gaussian(means, 5), means, eps, rng)

    return world


def model_free(name, eps):
    """The rival: run every setting left once a round, and eliminate under a union bound."""

    def world(rng, misfit):
        means = yields(name)[1]
        while True:
            left, sums, runs = np.arange(len(means)), np.zeros(len(means)), 0
            for rounds in count(1):
                sums[left] += gaussian(means, 5)(left, rng)
                runs, averages = runs + len(left), sums[left] / rounds
                tail = 0.05 / len(means) / (rounds * (rounds + 1))
                reach = stats.norm.isf(tail) * 5 * np.sqrt(2 / rounds)
                if len(left) == 1 or np.ptp(np.sort(averages)[-2:]) + eps >= reach:
                    break
                left = left[averages + reach > averages.max()]
            yield is_wrong(left[averages.argmax()], means, eps), runs

    return world


def real_plan(name):
    """From the whole table. Its own check is left out, as a batch has over 100,000 runs."""

    def world(rng, misfit):
        settings, means, formula = yields(name)
        study = study_of(settings.assign(y=means), f"y {formula}", misfit)
        method = plan_of(study, rng, eps=5).algorithm
        while True:
            pick, runs = search(study, method, gaussian(means, 5), rng)
            yield is_wrong(pick, means, 5), runs

    return world


def real_analysis(rng, misfit):
    settings, means, formula = yields("Buchwald-Hartwig")
    draw, best = gaussian(means, 5), int(means.argmax())
    return analyses(lambda: pilot_of(settings, draw, 1, rng), f"y {formula}", misfit, best)


def factorial_means(rng, shape, main, interaction):
    effects = [rng.normal(0, main, size) for size in shape]
    return (sum(np.ix_(*effects)) + rng.normal(0, interaction, shape)).ravel()


def small_factorial(use, interaction):
    """4 × 3 and run twice, with main effects of sd 0.5σ, at eps = 0.5σ."""

    def world(rng, misfit):
        settings = grid(a=4, b=3)
        while True:
            draw = gaussian(means := factorial_means(rng, (4, 3), 0.5, interaction))
            pilot = pilot_of(settings, draw, 2, rng)
            if use is analyses:
                yield next(analyses(lambda: pilot, "y ~ a + b", misfit, means.argmax()))  # noqa: B023
                continue
            trials = use(lambda: study_of(pilot, "y ~ a + b", misfit), draw, means, 0.5, rng)  # noqa: B023
            yield from (next(trials) for _ in range(3))

    return world


def prompts(interaction):
    def world(rng, misfit):
        study = study_of(grid(p=10, m=5, t=4), "~ p + m + t", misfit, family="binomial")
        while True:
            logits = factorial_means(rng, (10, 5), 0.3, interaction)[:, None] + rng.normal(
                0, 0.1, 4
            )
            rates = special.expit(logits.ravel())
            yield next(searches(lambda: study, binomial(rates), rates, 0.01, rng))

    return world


def hidden_peak(use, height):
    """A line is fitted to five doses, whose ends tie and whose middle is so many eps higher."""

    def world(rng, misfit):
        means = 0.3 * height * (1 - np.linspace(-1, 1, 5) ** 2)
        study = study_of(pd.DataFrame({"dose": range(5)}), "~ dose", misfit, noise_sd=1)
        return use(lambda: study, gaussian(means), means, 0.3, rng)

    return world


# ---- The noise is not one Gaussian


def binomial(rates):
    return lambda arms, trials, rng: 1.0 * rng.binomial(trials, np.asarray(rates)[arms])


def poisson(rates):
    return lambda arms, units, rng: 1.0 * rng.poisson(units * np.asarray(rates)[arms])


def negative_binomial(means, size):
    """Totals over so many units."""
    chances = size / (size + np.asarray(means, dtype=float))
    return lambda arms, units, rng: 1.0 * rng.negative_binomial(size * units, chances[arms])


def unequal_table(repeats, sds, best):
    def world(rng, misfit):
        settings, draw = grid(a=len(sds)), gaussian(np.zeros(len(sds)), np.array(sds))
        return analyses(lambda: pilot_of(settings, draw, repeats, rng), "y ~ a", misfit, best)

    return world


def overdispersed_table(means):
    def world(rng, misfit):
        counts, settings = negative_binomial(means, 2), grid(a=len(means))

        def table():
            return pilot_of(settings, lambda arms, rng: counts(arms, 1, rng), 6, rng)

        return analyses(table, "y ~ a", misfit, 0, family="poisson")

    return world


def chance_of_a_false_best(misfit, trials=130, rate=0.02):
    """Exactly, against 2,000 events in 100,000 at the same rate."""
    total = 0.0
    for events in range(int(rate * trials) + 1):
        table = pd.DataFrame(
            {"a": ["few", "many"], "y": [events, round(rate * 10**5)], "n": [trials, 10**5]}
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lb.StudyWarning)
            found = lb.analyze(study_of(table, "y ~ a", misfit, family="binomial", out_of="n"))
        total += stats.binom.pmf(events, trials, rate) * (0 not in found.contenders)
    return total


def overdispersed_search(rng, misfit, size=2):
    means, study = np.array([10, 10, 12]), study_of(grid(a=3), "~ a", misfit, family="poisson")
    return searches(lambda: study, negative_binomial(means, size), means, 2 / OVER, rng)


def revenue_search(rng, misfit):
    chances, prices, settings = np.array([0.1, 0.02]), np.array([10, 75]), grid(a=2)

    def draw(arms, rng):
        return prices[arms] * (rng.random(len(arms)) < chances[arms])

    def study():
        return study_of(pilot_of(settings, draw, 500, rng), "y ~ a", misfit)

    return searches(study, draw, chances * prices, 0.5 / OVER, rng)


def noisy_best(use, settings, ratio, *, has_pilot):
    def world(rng, misfit):
        means, table = np.eye(settings)[0] * 0.5 * OVER, grid(a=settings)
        draw = gaussian(means, np.r_[ratio, np.ones(settings - 1)])

        def study():
            if has_pilot:
                return study_of(pilot_of(table, draw, 6, rng), "y ~ a", misfit)
            return study_of(table, "~ a", misfit)

        return use(study, draw, means, 0.5, rng)

    return world


def lognormal_revenue(use):
    """One visitor in twenty buys. The best page has the same buyers, and a longer tail."""

    def world(rng, misfit):
        spreads, means, settings = np.array([1.5, 1.0]), np.array([1 + 0.5 * OVER, 1]), grid(a=2)

        def draw(arms, rng):
            spent = np.exp(spreads[arms] * rng.normal(size=len(arms)) - spreads[arms] ** 2 / 2)
            return 20 * means[arms] * spent * (rng.random(len(arms)) < 0.05)

        def study():
            return study_of(pilot_of(settings, draw, 300, rng), "y ~ a", misfit)

        return use(study, draw, means, 0.5, rng)

    return world


def doubled_rate(rng, misfit):
    table = pd.DataFrame({"a": ["x", "y", "z"], "y": [151, 160, 171], "n": 5000})
    study = study_of(table, "y ~ a", misfit, family="binomial", out_of="n")
    rates = np.array([0.06, 0.06, 0.06 + 0.004 * OVER])
    return plans(lambda: study, binomial(rates), rates, 0.004, rng)


# ---- The experiment is used as people use it


def analysis_then_plan(rng, misfit):
    """Two settings with σ known. A miss counts against the confidence of the two steps together."""
    means, settings = np.array([0.1 * OVER, 0]), grid(a=2)
    while True:
        study = study_of(pilot_of(settings, gaussian(means), 30, rng), "y ~ a", misfit, noise_sd=1)
        if (found := lb.analyze(study, eps=0.1)).settled:
            yield 0 not in found.confirmed, 0
            continue
        plan = plan_of(study, rng, eps=0.1, screen=True)
        pick, runs = search(study, plan.algorithm, gaussian(means), rng)
        yield pick != 0, runs


def lifetimes(rng, misfit):
    """Equal means and unequal spreads. The shortest quarter are recorded first."""
    study, sds = study_of(grid(a=3), "~ a", misfit, noise_sd=[10, 20, 30]), np.array([10, 20, 30])
    while True:
        with tempfile.TemporaryDirectory() as folder:
            experiment = lb.Experiment.create(
                f"{folder}/e.jsonl", study, lb.algorithms.Static(900), rng=rng
            )
            runs = experiment.ask()
            y = pd.Series(gaussian([100] * 3, sds)(runs["arm"].to_numpy(), rng), runs.index)
            experiment.tell((first := y.nsmallest(len(y) // 4)).index, first)
            yield len(experiment.status().contenders) < 3, len(first)


def failing_when_low(rng, misfit):
    """Runs below 0 fail. Wrong is a pick that is poor among the successes, or no word of that."""
    means, sds = np.array([1.0, 0.0]), np.array([0.5, 2.0])
    of_successes = stats.truncnorm.mean(-means / sds, np.inf, means, sds)
    study, method = study_of(grid(a=2), "~ a", misfit), lb.algorithms.TrackConfidence(0.05, eps=0.5)

    def draw(arms, rng):
        y = gaussian(means, sds)(arms, rng)
        return np.where(y < 0, np.nan, y)

    while True:
        status, runs = live(study, method, draw, rng)
        is_silent = status.failed and "runs that succeed" not in " ".join(str(status).split())
        yield bool(is_wrong(status.recommendation, of_successes, 0.5) or is_silent), runs


def understated_noise(rng, misfit):
    study, means = study_of(grid(a=4), "~ a", misfit, noise_sd=1.17), np.eye(4)[0] * OVER
    return plans(lambda: study, gaussian(means, 3.2), means, 1.0, rng)


def spike(use):
    """4 × 3 with one setting just over eps ahead of eight that tie, and three far behind."""

    def world(rng, misfit):
        means, study = np.zeros(12), study_of(grid(a=4, b=3), "~ a + b", misfit)
        means[0], means[[1, 3, 8]] = 0.5 * OVER, -1.5
        return use(lambda: study, gaussian(means), means, 0.5, rng)

    return world


WORLDS = {  # each with its usual trials
    "Buchwald-Hartwig, a plan": (real_plan("Buchwald-Hartwig"), 10),
    "Suzuki, a plan": (real_plan("Suzuki"), 10),
    "Buchwald-Hartwig, search at 5": (real_search("Buchwald-Hartwig", 5), 60),
    "Suzuki, search at 5": (real_search("Suzuki", 5), 60),
    "Buchwald-Hartwig, search at 2": (real_search("Buchwald-Hartwig", 2), 5),
    "Suzuki, search at 2": (real_search("Suzuki", 2), 5),
    "Buchwald-Hartwig, model-free at 2": (model_free("Buchwald-Hartwig", 2), 20),
    "Suzuki, model-free at 2": (model_free("Suzuki", 2), 20),
    "Buchwald-Hartwig, analysis": (real_analysis, 10),
    "4 × 3, a plan": (small_factorial(plans, 0.5), 200),
    "4 × 3, search": (small_factorial(searches, 0.5), 300),
    "4 × 3, analysis": (small_factorial(analyses, 0.5), 1000),
    "Prompts, search": (prompts(0.25), 40),
    "Hidden peak of 3 eps, a plan": (hidden_peak(plans, 3), 200),
    "Hidden peak of 2 eps, a plan": (hidden_peak(plans, 2), 200),
    "Hidden peak of 2 eps, search": (hidden_peak(searches, 2), 300),
    "A spike among departures, search": (spike(searches), 300),
    "30, 4, 4, analysis": (unequal_table([30, 4, 4], [1, 2, 2], 1), 1000),
    "8 × 6, analysis": (unequal_table(6, [2] + [1] * 7, 0), 1000),
    "Counts, analysis": (overdispersed_table([40, 40, 40, 5, 5, 5, 5, 5]), 1000),
    "Counts, search": (overdispersed_search, 300),
    "Rare sales, search": (revenue_search, 300),
    "Noisy best, search": (noisy_best(searches, 5, 3, has_pilot=False), 300),
    "Noisy best, a plan": (noisy_best(plans, 5, 2, has_pilot=True), 200),
    "Lognormal, a plan": (lognormal_revenue(plans), 60),
    "Lognormal, search": (lognormal_revenue(searches), 220),
    "Doubled rate, a plan": (doubled_rate, 180),
    "Analysis, then its plan": (analysis_then_plan, 340),
    "Lifetimes": (lifetimes, 100),
    "Low runs fail": (failing_when_low, 100),
    "Understated noise, a plan": (understated_noise, 160),
}


# ---- Sound data: the formula is exact, and the noise is one Gaussian


def sound_search(settings, formula, means, eps, **options):
    def world(rng, misfit):
        study = study_of(settings, formula, misfit, **options)
        draws = {None: gaussian, "binomial": binomial, "poisson": poisson}
        draw = draws[options.get("family")](means)
        return searches(lambda: study, draw, means, eps, rng)

    return world


def additive(*effects):
    return sum(np.ix_(*map(np.array, effects))).ravel()


SQUARE = pd.MultiIndex.from_product([np.linspace(-1, 1, 5)] * 2, names=["x", "z"]).to_frame(
    index=False
)
SOUND_SEARCHES = {
    "4 × 3": sound_search(
        grid(a=4, b=3), "~ a + b", additive([0, 0.3, 0.6, 0.9], [0, 0.4, 0.5]), 0.3
    ),
    "4 × 3, all tied": sound_search(grid(a=4, b=3), "~ a + b", np.zeros(12), 0.5, noise_sd=1),
    "Five settings": sound_search(grid(a=5), "~ a", np.array([0.6, 0.3, 0, 0, 0]), 0.2),
    "A line": sound_search(pd.DataFrame({"x": range(7)}), "~ x", np.arange(7) * 0.1, 0.1),
    "A quadratic on 5 × 5": sound_search(
        SQUARE,
        "~ x * z + I(x**2) + I(z**2)",
        (0.3 * SQUARE.x - SQUARE.x**2 - 0.7 * SQUARE.z**2).to_numpy(),
        0.15,
    ),
    "8 × 6 × 5 × 4": sound_search(
        grid(a=8, b=6, c=5, d=4),
        "~ a + b + c + d",
        additive(*(np.linspace(0, 1.2, size) for size in (8, 6, 5, 4))),
        0.5,
    ),
    "Counts": sound_search(grid(a=3), "~ a", np.array([10, 10, 12]), 0.5, family="poisson"),
    "Rare counts": sound_search(grid(a=2), "~ a", np.array([0.01, 0.03]), 0.01, family="poisson"),
    "Yes/no, 5 × 4": sound_search(
        grid(a=5, b=4),
        "~ a + b",
        special.expit(additive(np.linspace(0, 1, 5), np.linspace(-1, 0, 4))),
        0.03,
        family="binomial",
    ),
}
SOUND_TABLES = {
    "4 settings × 2": (grid(a=4), "y ~ a", 2),
    "24 × 3": (grid(a=24), "y ~ a", 3),
    "8 × 6": (grid(a=8), "y ~ a", 6),
    "30, 4 and 4 runs": (grid(a=3), "y ~ a", [30, 4, 4]),
    "4 × 3, additive, twice": (grid(a=4, b=3), "y ~ a + b", 2),
    "5 × 4 × 3, additive, once": (grid(a=5, b=4, c=3), "y ~ a + b + c", 1),
    "A line at 5 doses × 4": (pd.DataFrame({"x": range(5)}), "y ~ x", 4),
}
SOUND_PLANS = {
    "4 × 3, all tied": (grid(a=4, b=3), "~ a + b", np.zeros(12)),
    "4 × 3": (grid(a=4, b=3), "~ a + b", additive([0, 0.3, 0.6, 0.9], [0, 0.4, 0.5])),
    "A line": (pd.DataFrame({"x": range(7)}), "~ x", np.arange(7) * 0.1),
}
