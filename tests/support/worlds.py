"""Run an algorithm one run at a time, in the random order of a run sheet, under any noise."""

import numpy as np

import linbai as lb
from linbai.protocol import conduct_of
from linbai.protocol.driver import Driver


def gaussian(rng, size):
    return rng.normal(size=size)


def heavy_tailed(rng, size):
    """Student's t on 3 degrees of freedom, scaled to a variance of 1."""
    return rng.standard_t(3, size) / 3**0.5


def run_in_world(
    problem, algorithm, means, rng, *, sds=1.0, noise=gaussian, drift=0.0, shifts=0.0, most=10**5
):
    """The answer, or None if it passes ``most`` runs, and the size of each batch.

    The mean rises by ``drift`` with every run, and each batch or block has a shift of sd
    ``shifts``. The shifts have a stream of their own, so that their size changes no other draw.
    """
    conduct, shifter = conduct_of(algorithm), np.random.default_rng(rng.integers(2**32))
    context = lb.Context(problem, rng, limit=conduct.most_pulls, solver="newton")
    driver, seen, sizes = Driver(algorithm, conduct, problem, context), None, []
    while (batch := driver.advance(seen)) is not None:
        if context.spent + batch.total > most:
            return None, sizes
        blocks = np.zeros(len(batch.indices), int) if batch.blocks is None else batch.blocks
        entries = rng.permutation(np.repeat(np.arange(len(blocks)), batch.counts))
        entries = entries[np.argsort(blocks[entries], kind="stable")]
        arms = batch.indices[entries]
        y = np.asarray(means)[arms] + (sds * np.ones(len(means)))[arms] * noise(rng, len(arms))
        y += drift * (context.spent + np.arange(len(arms)))
        y += shifter.normal(0, shifts, blocks.max() + 1)[blocks[entries]]
        sums, squares = np.bincount(entries, y), np.bincount(entries, y * y)
        seen = lb.Observation(batch.indices, batch.counts, sums, squares, blocks=batch.blocks)
        context.spent += batch.total
        sizes.append(batch.total)
    return context.answer, sizes


def error_rate(problem, algorithm, means, trials, seed, question=None, **world):
    """The share of trials that stop on a wrong answer."""
    question, rng = question or conduct_of(algorithm).question, np.random.default_rng(seed)
    answers = (run_in_world(problem, algorithm, means, rng, **world)[0] for _ in range(trials))
    losses = [question.loss(answer, means) for answer in answers if answer is not None]
    return sum(not question.accepts(loss) for loss in losses) / trials
