"""Solve a large program through small ones, adding the arms and directions that it lacks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from designs.certificate import Bracket, Iterate, dual_bound
from designs.checks import Floats, Ints
from designs.directions import Listed
from designs.engines import newton
from designs.engines.warm_up import warm_up
from designs.errors import CertificationError
from designs.linalg import inverse_root, largest, spanning, squared_norms
from designs.program import Program

_MAX_ROUNDS = 100
_ROUNDS_THAT_DROP = 20  # afterwards the sets only grow, which rules out cycles
_LARGEST_START = 5000  # arms or directions
_NEGLIGIBLE = 1e-40  # squared length of a direction too short ever to be the worst


@dataclass(frozen=True, eq=False)
class _Survey:
    """How an iterate on a working set fares in the whole program."""

    bracket: Bracket
    scores: Floats  # of every arm: how much weight on it would help
    worst_ids: Ints
    worst_variances: Floats


def brackets(program: Program, engine: str, tol: float) -> Iterator[tuple[str, Bracket]]:
    """Ever narrower brackets on the optimum, each with the method that last ran.

    The first comes from the warm-up alone. The caller stops at one that is good enough.
    """
    arms, directions, rank = program.arms, program.directions, program.rank
    arm_step, direction_step = _step_sizes(rank)
    keep_every_arm = len(arms) <= (rank + 10 if engine == "cvxpy" else 1.5 * arm_step + 100)
    large = rank > 30 and not keep_every_arm

    # A long warm-up pays where solves are dear: many arms in many dimensions, or CVXPY.
    # With no arms to choose, a few steps give the Newton method as good a start as many.
    steps = min(15 * rank, 300) if engine == "cvxpy" else 100 if large else 3 if rank > 30 else 8
    ids = directions.worst(np.eye(rank), _LARGEST_START if large or engine == "cvxpy" else 1000)[0]
    ids = ids[squared_norms(directions.take(ids)) > _NEGLIGIBLE]
    iterate = warm_up(arms, directions.take(ids), steps)
    survey = _survey(program, np.arange(len(arms)), ids, iterate, direction_step)
    best = survey.bracket
    yield "warm-up", best

    if engine == "cvxpy":
        arm_set, ids = _tight_sets(program, survey)
    else:
        arm_set, ids = _generous_sets(program, survey, large)
    if keep_every_arm or len(arm_set) == len(arms):
        arm_set, keep_every_arm = np.arange(len(arms)), True
    complete = len(arm_set) == len(arms) and (
        len(ids) == len(directions) or (large and isinstance(directions, Listed))
    )
    for round_number in range(_MAX_ROUNDS):
        # Early rounds only have to find the sets, so they take fewer Newton steps.
        gap, start = survey.bracket.gap, survey.bracket.weights[arm_set]
        final = complete or engine == "cvxpy" or gap < 0.02
        accuracy = tol / 2 if final else max(tol / 2, min(gap / 30, 0.1))
        sub_arms, sub_directions = arms[arm_set], directions.take(ids)
        method, iterate, own = _solve(engine, sub_arms, sub_directions, accuracy, start, gap)
        survey = _survey(program, arm_set, ids, iterate, 3 * (direction_step + len(ids)))
        best = _narrowest(best, survey.bracket)
        yield method, best

        gap, scores = survey.bracket.gap, survey.scores / survey.scores[arm_set].max()
        fresh = ~np.isin(survey.worst_ids, ids)
        new_ids, variances = survey.worst_ids[fresh], survey.worst_variances[fresh] / own.max()
        complete = max(scores.max(), variances.max(initial=0)) <= 1 + tol / 8
        if complete and accuracy <= tol / 2:
            return
        new_arms = _spread(scores - 1 - tol / 8, max(arm_step, len(arm_set) // 4))
        excess = variances - 1 + min(gap, 0.1)
        new_ids = new_ids[_spread(excess, max(direction_step, len(ids) // 2))]

        if round_number < _ROUNDS_THAT_DROP:
            margin = 1 - min(max(3 * gap, 0.03), 0.3)
            if not keep_every_arm:
                useful = np.flatnonzero(scores[arm_set] > margin)
                arm_set = arm_set[np.union1d(useful, spanning(sub_arms, iterate.weights))]
            binding = (own > margin * own.max()) | (iterate.multipliers > 0.1 / len(ids))
            binding[largest(own, direction_step + len(arm_set) // 4)] = True
            ids = ids[binding]
        arm_set, ids = np.union1d(arm_set, new_arms), np.union1d(ids, new_ids)


def _step_sizes(rank: int) -> tuple[int, int]:
    """How many arms and directions a round may add."""
    return 30 + 3 * rank, 20 + 4 * rank


def _tight_sets(program: Program, survey: _Survey) -> tuple[Ints, Ints]:
    """Only what a long warm-up shows to be nearly binding, since CVXPY pays dearly for each."""
    rough, most = survey.bracket, program.rank * (program.rank + 1) + 20
    margin = 1 - min(max(2 * rough.gap, 0.05), 0.2)
    arm_set = _spread(rough.weights * (survey.scores > margin * survey.scores.max()), most, 1.0)
    arm_set = np.union1d(arm_set, np.flatnonzero(rough.weights > 0.1 / program.rank))
    variances = _variances(program, rough)
    binding = (variances > margin * variances.max()) | (rough.multipliers > 0.01)
    ids = rough.direction_ids[_spread(variances * binding, most)]
    missed = survey.worst_ids[survey.worst_variances > margin * variances.max()]
    return np.union1d(arm_set, spanning(program.arms, rough.weights)), np.union1d(ids, missed)


def _generous_sets(program: Program, survey: _Survey, large: bool) -> tuple[Ints, Ints]:
    """Room to spare, since a Newton step is cheap and a further round is not."""
    rough, (arm_step, direction_step) = survey.bracket, _step_sizes(program.rank)
    # In a factorial table nearly every arm is as good as the best. No subset then pins the dual
    # point down, so it is quickest to take them all.
    contenders = int(np.sum(survey.scores > 0.9 * survey.scores.max())) if large else 0
    arm_set: Ints = np.arange(len(program.arms))
    if len(arm_set) > min(max(2 * contenders, 1.5 * arm_step + 100), _LARGEST_START):
        size = min(max(arm_step, contenders), _LARGEST_START)
        chosen = _spread(rough.weights * survey.scores, size, 1.0 if size > arm_step else 0.0)
        arm_set = np.union1d(chosen, spanning(program.arms, rough.weights))
    wanted = largest(rough.multipliers, direction_step // 2 + len(arm_set) // 8)
    if large:
        variances = _variances(program, rough)
        wanted = np.union1d(wanted, np.flatnonzero(variances > 0.8 * variances.max()))
    return arm_set, np.union1d(rough.direction_ids[wanted], survey.worst_ids)


def _variances(program: Program, rough: Bracket) -> Floats:
    directions = program.directions.take(rough.direction_ids)
    return squared_norms(directions @ inverse_root(program.arms, rough.weights))


def _spread(priority: Floats, count: int, temperature: float = 0.3) -> Ints:
    """Up to ``count`` indices of high, positive priority, the highest among them.

    The very top is often a cluster of near copies. Fixed pseudo-random noise spreads the choice.
    """
    positive = np.flatnonzero(priority > 0)
    if len(positive) <= count:
        return positive
    key = np.log(priority[positive])
    key[key.argmax()] = np.inf
    key += temperature * np.random.default_rng(0).gumbel(size=len(key))
    return positive[largest(key, count)]


def _solve(
    engine: str, arms: Floats, directions: Floats, tol: float, start: Floats, gap: float
) -> tuple[str, Iterate, Floats]:
    """The engine's best iterate on a working set, with its method and the variances there."""
    if engine == "newton":
        attempts = newton.attempts(arms, directions, tol, start, gap)
    else:
        from designs.engines import conic  # CVXPY takes a second to import

        attempts = conic.attempts(arms, directions, tol, start)
    results = []
    for method, iterate in attempts:
        variances = squared_norms(directions @ inverse_root(arms, iterate.weights))
        closeness = dual_bound(arms, directions, iterate)[0] / variances.max()
        results.append((closeness, method, iterate, variances))
        if closeness * (1 + 1.5 * tol) >= 1:
            break
    if not results:
        raise CertificationError("Every CVXPY solver failed on this design. Try solver='newton'.")
    return max(results, key=lambda result: result[0])[1:]


def _survey(program: Program, arm_set: Ints, ids: Ints, iterate: Iterate, count: int) -> _Survey:
    root = inverse_root(program.arms[arm_set], iterate.weights)
    worst_ids, variances = program.directions.worst(root, count)
    lower, scores = dual_bound(program.arms, program.directions.take(ids), iterate)
    weights = np.zeros(len(program.arms))
    weights[arm_set] = iterate.weights
    upper = float(variances.max())
    bracket = Bracket(weights, iterate.multipliers, iterate.vectors, upper, lower, ids)
    real = variances > 1e-12 * upper  # a pair of equal targets shows rounding error as variance
    return _Survey(bracket, scores, worst_ids[real], variances[real])


def _narrowest(old: Bracket, new: Bracket) -> Bracket:
    design = new if new.upper <= old.upper else old
    proof = new if new.lower >= old.lower else old
    return replace(proof, weights=design.weights, upper=design.upper)
