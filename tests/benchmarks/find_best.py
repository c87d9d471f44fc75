"""`find_best` against successive halving, Optuna and a plain loop, at equal cost.

    python tests/benchmarks/find_best.py race --scenario items --trials 40
    python tests/benchmarks/find_best.py confidence --trials 20
    python tests/benchmarks/find_best.py saving --trials 8

Each trial draws a new world of 10 prompts, 5 models and 4 temperatures, with interactions. Worlds
below 1,000 were used for tuning, so results are reported from there on.
"""

import argparse
import itertools
import math
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import linbai as lb

LEVELS = {
    "prompt": [f"p{at}" for at in range(10)],
    "model": [f"m{at}" for at in range(5)],
    "temperature": [0.0, 0.3, 0.7, 1.0],
}
SHAPE = tuple(map(len, LEVELS.values()))
ARMS = {levels: at for at, levels in enumerate(itertools.product(*LEVELS.values()))}
PRICES = np.array([1, 2, 4, 8, 16]) / 6.2  # by model; a call costs 1 on average
# The budget, whether items are shared, and whether the models' prices differ.
SCENARIOS = {
    "items": (2000, True, False),
    "more-items": (6000, True, False),
    "costs": (2000, True, True),
    "no-items": (2000, False, False),
}


class World:
    """Yes/no scores. Items suit some models and prompts, and dearer models tend to be better."""

    def __init__(self, seed, has_items=True, has_costs=False, n_items=1000):
        rng = np.random.default_rng([seed, 0])
        (p, m, t), normal, heat = SHAPE, rng.normal, np.array(LEVELS["temperature"])
        logits = (
            normal(0, 0.3, (p, 1, 1))
            + (normal(0, 0.3, m) + np.linspace(-0.3, 0.3, m))[:, None]
            - 0.6 * (heat - rng.uniform(0, 0.7, (m, 1))) ** 2
            + normal(0, 0.3, (p, m, 1))
            + normal(0, 0.1, (p, 1, t))
            + normal(0, 0.1, SHAPE)
        )
        of_items = (
            normal(0, 1.5, n_items)
            + normal(0, 0.7, (m, 1, n_items))
            + normal(0, 0.5, (p, 1, 1, n_items))
        )
        chances = expit(logits[..., None] + of_items).reshape(len(ARMS), n_items)
        self.means, self.scores = chances.mean(axis=1), 1.0 * (rng.random(chances.shape) < chances)
        self.costs = np.broadcast_to(PRICES[:, None] if has_costs else 1.0, SHAPE).ravel()
        self.has_items, self.has_costs, self.n_items = has_items, has_costs, n_items
        self.rng, self.paid = np.random.default_rng([seed, 1]), 0.0

    def score(self, arm, item=None):
        self.paid += self.costs[arm]
        if self.has_items:
            return self.scores[arm, item]
        return float(self.rng.random() < self.means[arm])


def find_best(world, budget, seed, **more):
    return lb.find_best(
        lambda setting, item=None: world.score(ARMS[tuple(setting.values())], item),
        LEVELS,
        goal="max",
        budget=budget,
        items=range(world.n_items) if world.has_items else None,
        cost=world.costs if world.has_costs else None,
        rng=seed,
        **more,
    )


def halving(world, budget, seed, start=200, rounds=None):
    """Survivors are scored on the same items, and ranked by all their scores."""
    rng = np.random.default_rng(seed)
    left, sums, used = rng.permutation(len(ARMS))[:start], np.zeros(len(ARMS)), 0
    for to_go in range(rounds or math.ceil(math.log2(start)), 0, -1):
        each, money = world.costs[left].sum(), budget - world.paid
        count = min(max(int(money / to_go / each), 1), int(money / each), world.n_items - used)
        for arm in left:
            sums[arm] += sum(world.score(arm, item) for item in range(used, used + count))
        left, used = rng.permutation(left), used + count
        left = left[np.argsort(-sums[left], kind="stable")[: math.ceil(len(left) / 2)]]
    return left[0]


def optuna_tpe(world, budget, seed, size, is_shared=False):
    """Each trial scores ``size`` items: the same ones for all, or else any that the setting has
    not had. The pick has the best pooled average, less a standard error.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    rng, sums, counts = np.random.default_rng(seed), *np.zeros((2, len(ARMS)))
    orders = [
        np.arange(world.n_items) if is_shared else rng.permutation(world.n_items) for _ in ARMS
    ]
    for _ in range(1000):
        trial = study.ask()
        prompt, model = (trial.suggest_categorical(at, LEVELS[at]) for at in ("prompt", "model"))
        arm = ARMS[prompt, model, LEVELS["temperature"][trial.suggest_int("temperature", 0, 3)]]
        if world.paid + size * world.costs[arm] > budget:
            break
        items = orders[arm][int(counts[arm]) :][:size]
        sums[arm] += sum(world.score(arm, item) for item in items)
        counts[arm] += len(items)
        study.tell(trial, sums[arm] / counts[arm])
    counts = np.maximum(counts, 1e-9)
    return int((sums / counts - 0.5 / np.sqrt(counts)).argmax())


METHODS = {
    "find_best": lambda *given: find_best(*given).recommendation,
    "plain loop": partial(halving, rounds=1),
    "halving, from 200": halving,
    "halving, from 64": partial(halving, start=64),
    "Optuna, 100 trials": lambda world, budget, seed: optuna_tpe(
        world, budget, seed, budget // 100
    ),
    "Optuna, 40 trials": lambda world, budget, seed: optuna_tpe(world, budget, seed, budget // 40),
    "Optuna, 100 trials, same items": lambda world, budget, seed: optuna_tpe(
        world, budget, seed, budget // 100, is_shared=True
    ),
}


def race(scenario, seeds, names):
    """The pick's shortfall from the best, in points of accuracy."""
    budget, *kind = SCENARIOS[scenario]
    regrets = pd.DataFrame(index=seeds, columns=names, dtype=float)
    for seed, name in itertools.product(seeds, names):
        world = World(seed, *kind)
        pick = METHODS[name](world, budget, seed)
        assert world.paid <= budget * (1 + 1e-9), name
        regrets.loc[seed, name] = 100 * (world.means.max() - world.means[pick])
    print(f"{scenario}: regret in {len(seeds)} worlds from {seeds[0]}")
    print(regrets.agg(["mean", "sem"]).T.round(2).to_string())


def confidence(scenario, seeds, eps=0.05):
    """How often a stated 95% is wrong, where the default formula leaves out the interactions."""
    rows = []
    for seed in seeds:
        world = World(seed, *SCENARIOS[scenario][1:], n_items=3000)
        status = find_best(world, None, seed, eps=eps, family="binomial")
        is_wrong = world.means.max() - world.means[status.recommendation] > eps
        rows.append((status.promise_met, status.promise_met and is_wrong, world.paid))
    print(f"{scenario}: eps = {eps} in {len(seeds)} worlds from {seeds[0]}")
    print(pd.DataFrame(rows, columns=["met", "wrong", "cost"]).mean().to_string())


def saving(seeds, eps=0.05):
    """What a confidence on items costs with the prices given, over its cost without."""
    rows = []
    for seed in seeds:
        worlds = [World(seed, has_costs=True, n_items=3000) for _ in range(2)]
        worlds[1].has_costs = False  # it still pays them
        ends = [find_best(world, None, seed, eps=eps, family="binomial") for world in worlds]
        is_wrong = worlds[0].means.max() - worlds[0].means[ends[0].recommendation] > eps
        ratio = worlds[0].paid / worlds[1].paid
        rows.append((ends[0].promise_met, is_wrong, ratio, ends[0].batches, ends[1].batches))
    columns = ["met", "wrong", "cost ratio", "rounds", "rounds without prices"]
    print(f"eps = {eps} in {len(seeds)} worlds from {seeds[0]}")
    print(
        pd.DataFrame(rows, columns=columns, dtype=float).agg(["mean", "sem"]).round(3).to_string()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["race", "confidence", "saving"])
    parser.add_argument("--scenario", choices=SCENARIOS, default="items")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--only", default="", help="Only methods whose names begin so.")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="optuna")
    worlds = range(options.first, options.first + options.trials)
    if options.what == "race":
        race(options.scenario, worlds, [name for name in METHODS if name.startswith(options.only)])
    elif options.what == "saving":
        saving(worlds)
    else:
        confidence(options.scenario, worlds)
