"""The problems, tables and users' algorithms of the saved files, which rely on them as they are."""

from dataclasses import dataclass

import pandas as pd
from lineup import TwoDesigns

import linbai as lb
from linbai import algorithms as alg

# No two arms are alike, so that each design is unique and every machine makes the same runs.
GENERIC = lb.Instance(
    [[1, 0.1, 0], [0.05, 0.9, 0.2], [0.1, -0.3, 1.1], [0.6, 0.5, 0.1]], [0.5, 0.3, 0.4]
)
PILOT = pd.DataFrame(
    {
        "variety": list("AAABBB") * 2,
        "dose": [0, 5, 10] * 4,
        "y": [4.1, 5.3, 5.8, 4.4, 6.1, 6.6, 3.6, 4.7, 6.3, 5.0, 5.2, 7.1],
    }
)
COUNTS = PILOT[:6].assign(y=[41, 50, 62, 47, 58, 73], n=200)


def study(formula="y ~ variety + dose", table=PILOT, goal="max", **options):
    return lb.from_table(table, formula, goal=goal, **options)


def rates(family, formula="y ~ variety + dose", **options):
    return study(formula, COUNTS, out_of="n", family=family, **options)


@dataclass(frozen=True)
class Wrapper:
    """A user's algorithm that holds a built-in one among its settings."""

    inner: object

    def run(self, problem, context):
        yield from self.inner.run(problem, context)


@dataclass(frozen=True)
class Builder:
    """A user's algorithm that builds a built-in one as it runs."""

    def run(self, problem, context):
        yield from alg.LinGapE(0.05).run(problem, context)


OWN = {"TwoDesigns": TwoDesigns(30), "Wrapper": Wrapper(alg.GSE(60))}
