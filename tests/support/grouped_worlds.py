"""Data whose runs come in groups. A world takes a generator and the groups' variance, in units of
the noise's, and yields for each trial whether the result was wrong.
"""

import tempfile
import warnings

import numpy as np
from real_worlds import OVER, grid
from scipy import special

import linbai as lb


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lb.StudyWarning)
        return function(*arguments, **options)


def study_of(table, formula, **options):
    return quietly(lb.from_table, table, formula, **{"goal": "max"} | options)


def effects(table, term, variance, rng):
    """A normal effect for each group of a term such as "site:gen"."""
    groups = table.groupby(term.split(":"), sort=False, observed=True).ngroup().to_numpy()
    return rng.normal(0, variance**0.5, groups.max() + 1)[groups]


def harvest(table, variances, rng, means=0.0):
    """The table with an outcome y, whose noise has a variance of 1."""
    shared = sum(effects(table, term, variance, rng) for term, variance in variances.items())
    return table.assign(y=means + shared + rng.normal(size=len(table)))


def misses(study):
    """Every mean is equal, so an analysis is wrong if it rules out the first, as the best."""
    return 0 not in quietly(lb.analyze, study).contenders


def sites(rng, variance, entries=20, count=6, **options):
    table = grid(site=count, rep=4, gen=entries)
    while True:
        grown = harvest(table, {"site": 9, "site:rep": 0.5, "site:gen": variance}, rng)
        yield misses(study_of(grown, "y ~ gen", **(options or {"block": "site/rep"})))


def few_sites(rng, variance):
    return sites(rng, variance, entries=4, count=3)


def named_sites(rng, variance):
    return sites(rng, variance, entries=4, count=3, random=["site/rep", "site:gen"])


def split_plot(rng, variance, term="rep:nitro", by="nitro"):
    table = grid(rep=3, nitro=5, management=3, gen=3)
    while True:
        grown = harvest(table, {"rep": 1, term: variance}, rng)
        yield misses(study_of(grown, "y ~ gen + nitro + management", block="rep", by=by))


def sub_plots(rng, variance):
    return split_plot(rng, variance, "rep:nitro:management", "management")


def numbered_whole_plots(rng, variance):
    table = grid(oven=3, batch=4, recipe=5)
    table["batch"] += table["oven"]
    while True:
        yield misses(
            study_of(harvest(table, {"batch": variance}, rng), "y ~ oven + recipe", by="oven")
        )


def readings(rng, variance):
    table = grid(diet=5, animal=4, reading=3).drop(columns="reading")
    table["animal"] += table["diet"]
    while True:
        yield misses(study_of(harvest(table, {"animal": variance}, rng), "y ~ diet"))


def incomplete_blocks(rng, variance):
    while True:
        table = grid(rep=2, block=4, plot=3)
        table["gen"] = [f"g{at:02d}" for at in np.r_[0:12, rng.permutation(12)]]
        grown = harvest(table, {"rep": 1, "rep:block": variance}, rng)
        yield misses(study_of(grown, "y ~ gen", block="rep", random="rep:block"))


def sites_named_alone(rng, variance):
    return sites(rng, variance, entries=4, random="site/rep")


def slopes_at_sites(rng, variance):
    table = grid(site=6, twice=2, dose=8).drop(columns="twice")
    table["dose"] = np.tile(np.arange(8.0), 12)
    while True:
        slopes = effects(table, "site", variance / 5, rng) * table["dose"]
        yield misses(study_of(harvest(table, {"site": 4}, rng, slopes), "y ~ dose", block="site"))


def scores(rng, variance, questions=60, samples=4):
    """Yes/no answers of four equal models, several to each question."""
    table = grid(model=4, question=questions, sample=samples).drop(columns="sample")
    links = effects(table, "question", 2, rng) + effects(table, "question:model", variance, rng)
    return table.assign(right=rng.binomial(1, special.expit(0.5 + links)))


def shared_questions(rng, variance):
    formula = "right ~ model + (1|question) + (1|question:model)"
    while True:
        yield misses(study_of(scores(rng, variance), formula, family="binomial"))


def counts_at_sites(rng, variance):
    table = grid(site=6, trap=3, bait=4).drop(columns="trap")
    while True:
        links = effects(table, "site", 0.3, rng) + effects(table, "site:bait", variance / 10, rng)
        caught = table.assign(y=rng.poisson(10 * np.exp(links)))
        yield misses(study_of(caught, "y ~ bait", family="poisson", block="site"))


def plans(rng, variance, entries=10, eps=0.8, each=10, **options):
    """Pilots of six sites, each followed by trials of its plan, on the least favourable truth."""
    variances = {"site": 9, "site:gen": variance}
    while True:
        pilot = harvest(grid(site=6, rep=3, gen=entries).drop(columns="rep"), variances, rng)
        study = study_of(pilot, "y ~ gen + (1|site) + (1|site:gen)")
        book = quietly(lb.plan, study, eps=eps, rng=rng, **options).block_table()
        for _ in range(each):
            grown = harvest(book, variances, rng, OVER * eps * (book["arm"] == 0))
            # Every entry has the same plots at each site, so its average is its estimate.
            yield grown.groupby("arm")["y"].mean().idxmax() != 0


def plans_with_dear_sites(rng, variance):
    return plans(rng, variance, group_costs={"site": 100})


def plans_for_three_entries(rng, variance):
    return plans(rng, variance, entries=3, group_costs={"site": 100})


def plans_from_totals(rng, variance, eps=0.04):
    """The pilot has one total for each entry at each site, and sites are dear."""

    def successes(table, trials, lead=0.0):
        links = effects(table, "site", 0.1, rng) + effects(table, "site:gen", variance / 10, rng)
        return rng.binomial(trials, (special.expit(links) + lead).clip(0, 1))

    while True:
        pilot = grid(site=6, gen=4).assign(n=200)
        pilot["y"] = successes(pilot, 200)
        study = study_of(pilot, "y ~ gen + (1|site)", family="binomial", out_of="n")
        book = quietly(lb.plan, study, eps=eps, group_costs={"site": 1000}, rng=rng).block_table()
        for _ in range(10):
            found = successes(book, book["trials"], OVER * eps * (book["arm"] == 0))
            yield np.bincount(book["arm"], found).argmax() != 0


def live_trials(rng, variance, eps=0.9):
    """Each has its own pilot of six sites, and ends after any further sites that it asks for."""
    variances = {"site": 9, "site:rep:block": 0.5, "site:gen": variance}
    while True:
        pilot = grid(site=6, rep=2, block=2, plot=3).drop(columns="plot")
        pilot["gen"] = [f"g{at}" for _ in range(12) for at in rng.permutation(6)]
        study = study_of(harvest(pilot, variances, rng), "y ~ gen", random=list(variances))
        plan = quietly(lb.plan, study, eps=eps, group_costs={"site": 30}, rng=rng)
        with tempfile.TemporaryDirectory() as folder:
            experiment = quietly(lb.Experiment.create, f"{folder}/e.jsonl", study, plan)
            while len(runs := experiment.ask()):
                experiment.tell(
                    runs.index, harvest(runs, variances, rng, OVER * eps * (runs["arm"] == 0))["y"]
                )
                if more := experiment.status().runs_to_finish:
                    experiment.raise_budget(len(experiment.observations()) + more)
            yield experiment.status()


def live_plans(rng, variance):
    return (status.recommendation != 0 for status in live_trials(rng, variance))


def plans_over_days(rng, variance, eps=0.5):
    """The sheet is worked through at eight runs a day, whatever it says."""
    while True:
        pilot = harvest(grid(day=4, twice=2, oven=4).drop(columns="twice"), {"day": variance}, rng)
        study = study_of(pilot, "y ~ oven", block="day")
        plan = quietly(lb.plan, study, eps=eps, rng=rng, estimates=False)
        for _ in range(5):
            with tempfile.TemporaryDirectory() as folder:
                experiment = quietly(lb.Experiment.create, f"{folder}/e.jsonl", study, plan)
                runs = experiment.ask()
                days = runs.assign(day=np.arange(len(runs)) // 8)
                made = harvest(days, {"day": variance}, rng, OVER * eps * (runs["arm"] == 0))
                experiment.tell(runs.index, made["y"])
                yield experiment.recommendation != 0


WORLDS = {  # each with its usual trials
    "20 varieties at 6 sites, as blocks": (sites, 400),
    "The rice layout, by nitrogen": (split_plot, 600),
    "Three readings of each unit": (readings, 600),
    "A plan from a pilot blocked by day": (plans_over_days, 300),
    "The rice layout, with subplots that vary": (sub_plots, 400),
    "4 varieties at 3 sites, as blocks": (few_sites, 600),
    "4 varieties at 3 sites, with the terms named": (named_sites, 600),
    "4 varieties at 6 sites, with only the sites named": (sites_named_alone, 400),
    "A dose's slope differs between 6 sites": (slopes_at_sites, 400),
    "Whole plots in an unused column": (numbered_whole_plots, 600),
    "Random incomplete blocks": (incomplete_blocks, 300),
    "Yes/no scores on shared questions": (shared_questions, 400),
    "Counts at 6 sites": (counts_at_sites, 400),
    "A plan from six sites, for 10 entries": (plans, 2000),
    "A plan from six sites, which are dear": (plans_with_dear_sites, 2000),
    "A plan from six dear sites, for 3 entries": (plans_for_three_entries, 2000),
    "A plan from six dear sites' binomial totals": (plans_from_totals, 1000),
    "The whole live experiment, in incomplete blocks": (live_plans, 80),
}
