"""Check a proof from linbai in exact arithmetic, with Python's standard library alone.

    python proof_checker.py proof.json

A proof claims that the optimum for its instance and limits lies from `lower` to `upper`. All else
in the file is evidence, and is checked.

Weights w on the arms x give M = Σ (w + made/budget)·xxᵀ·(the largest sd / this arm's sd)². They are
allowed if costs·w = 1, 0 ≤ w ≤ caps and constraints·w ≤ ceilings. The value of allowed weights is
an upper bound. Each criterion shows that value(M)·tr(NM) ≥ gain for every M, with an N ⪰ 0 from
the evidence. So the gain, over the largest tr(NM) that is allowed, is a lower bound.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from itertools import combinations, product
from math import inf, lcm
from operator import mul
from os import PathLike
from pathlib import Path
from typing import Any

FORMAT = {"format": "linbai proof", "version": 1}
MAX_COLUMNS, MAX_ENTRIES, MAX_DIRECTIONS = 100, 100_000, 50_000
COMPLEXITIES = ("rho_star", "iota_star", "iota_xy", "rho_tilde", "characteristic_time")
ZERO, ONE = Fraction(0), Fraction(1)

Vector = list[Any]
Matrix = list[Vector]
Direction = tuple[int, int, Fraction]  # y = target a − target b, and a divisor; b = −1 is no target
Case = dict[str, Direction]


def need(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def number(text: Any) -> Fraction:
    is_valid = isinstance(text, str) and re.fullmatch(r"-?[0-9]+(/[1-9][0-9]*)?", text)
    need(is_valid, f'{text!r:.40} is not a number such as "-3/4"')
    return Fraction(text)


def vector(texts: Any, length: int) -> Vector:
    need(isinstance(texts, list) and len(texts) == length, f"a list needs {length} numbers")
    return [number(text) for text in texts]


def matrix(rows: Any, width: int) -> Matrix:
    need(isinstance(rows, list) and rows, "a matrix has no rows")
    need(len(rows) * width <= MAX_ENTRIES, f"it is past the size limit of {MAX_ENTRIES:,} entries")
    return [vector(row, width) for row in rows]


def index(value: Any, least: int, most: int) -> int:
    need(type(value) is int and least <= value <= most, f"{value!r:.40} is not {least} to {most}")
    return int(value)


def dot(a: Iterable[Any], b: Iterable[Any]) -> Any:
    return sum(map(mul, a, b))


def transposed(rows: Matrix) -> Matrix:
    return [list(column) for column in zip(*rows, strict=True)]


class Algebra:
    """Rational matrices. Denominators are cleared first, since integers are much quicker."""

    whole: Any = int

    def cleared(self, rows: Matrix) -> tuple[Matrix, int]:
        unit = lcm(*{x.denominator for row in rows for x in row})
        whole = [[self.whole(x.numerator * (unit // x.denominator)) for x in row] for row in rows]
        return whole, unit

    def dots(self, a: Matrix, b: Matrix) -> Matrix:
        return [[dot(row, other) for other in b] for row in a]

    def product(self, a: Matrix, b: Matrix) -> Matrix:
        """a·bᵀ."""
        (left, s), (right, t) = self.cleared(a), self.cleared(b)
        return [[Fraction(int(x), s * t) for x in row] for row in self.dots(left, right)]

    def gram(self, rows: Matrix, weights: Vector) -> Matrix:
        """Σ weight·row·rowᵀ."""
        ([whole], s), (columns, t) = self.cleared([weights]), self.cleared(transposed(rows))
        sums = self.dots([list(map(mul, whole, column)) for column in columns], columns)
        return [[Fraction(int(x), s * t * t) for x in row] for row in sums]

    def sweep(self, square: Matrix) -> tuple[list[int], Matrix, int, int]:
        """Gauss-Jordan elimination in integers on S = unit·square, which is refused unless ⪰ 0.

        It gives columns K that span S, a table, det S[K, K] and the unit. The table's rows K, over
        that determinant, hold S[K, K]⁻¹ in the columns K, and S[K, K]⁻¹·S[K, j] in any other.
        """
        need(square == transposed(square), "a matrix is not symmetric")
        (table, unit), kept, last = self.cleared(square), list[int](), 1
        for k in range(len(table)):
            own, pivot = table[k], table[k][k]
            need(pivot > 0 or not any(own[k:]), "a matrix is not positive semidefinite")
            if pivot:
                for row in table[:k] + table[k + 1 :]:
                    lead, pairs = row[k], zip(row, own, strict=True)
                    row[:] = [(pivot * x - lead * y) // last for x, y in pairs]
                    row[k] = -lead
                own[k], last, kept = last, pivot, [*kept, k]
        return kept, table, int(last), unit

    def echelon(self, square: Matrix) -> tuple[Matrix, Fraction]:
        """R such that square = Rᵀ·square[K, K]·R, and det square[K, K]."""
        kept, table, det, unit = self.sweep(square)
        rows = [[(j == k) * det if j in kept else x for j, x in enumerate(table[k])] for k in kept]
        return [[Fraction(int(x), det) for x in row] for row in rows], ONE * det / unit ** len(kept)

    def volume(self, square: Matrix, rank: int) -> Fraction:
        """The product of its eigenvalues other than zero, or 0 if there are fewer than rank."""
        rows, det = self.echelon(square)
        return det * self.echelon(self.product(rows, rows))[1] if len(rows) == rank else ZERO

    def projector(self, rows: Matrix) -> Matrix:
        """The orthogonal projection onto the span of the rows: Rᵀ(RRᵀ)⁻¹R."""
        spanning = self.echelon(self.gram(rows, [ONE] * len(rows)))[0]
        _, table, det, unit = self.sweep(self.product(spanning, spanning))
        inverse = [[Fraction(int(x) * unit, det) for x in row] for row in table]
        return self.product(self.product(transposed(spanning), inverse), transposed(spanning))


class Optimum:
    """The arms and their limits. Reading a field removes it, so that none can go unread."""

    power = 1  # to which `value`, `gain` and `bound` are raised

    def __init__(self, quantity: str, instance: dict, limits: dict, algebra: Algebra) -> None:
        self.quantity, self.algebra, self.has_limits = quantity, algebra, bool(limits)
        self.width = width = len(instance["arms"][0])
        need(0 < width <= MAX_COLUMNS, f"it is past the size limit of {MAX_COLUMNS} columns")
        self.arms = matrix(instance.pop("arms"), width)
        n, is_nested = len(self.arms), quantity in (*COMPLEXITIES, "misspecification")
        self.d = index(instance.pop("d"), 1, width) if is_nested else width  # the features used
        sd = instance.pop("noise_sd") if quantity in COMPLEXITIES else "1"
        sds = vector(sd if isinstance(sd, list) else [sd] * n, n)
        self.costs = vector(limits.pop("costs", ["1"] * n), n)
        made, budget = vector(limits.pop("made", ["0"] * n), n), number(limits.pop("budget", "1"))
        need(min(*sds, *self.costs, budget) > 0 <= min(made), "an sd, cost or count is too small")
        need(isinstance(caps := limits.pop("caps", [None] * n), list), "caps is not a list")
        pairs = zip(caps, self.costs, strict=True)
        self.caps = [1 / cost if cap is None else number(cap) for cap, cost in pairs]
        self.constraints = matrix(limits.pop("constraints"), n) if "constraints" in limits else []
        self.ceilings = vector(limits.pop("ceilings", []), len(self.constraints))
        others = matrix(limits.pop("made_rows"), width) if "made_rows" in limits else []
        self.rows, self.unit = [row[: self.d] for row in self.arms + others], max(sds)
        self.made = [runs / budget for runs in made + [ONE] * len(others)]
        self.precisions = [(self.unit / sd) ** 2 for sd in sds] + [ONE] * len(others)
        self.cases: list[Case] = [{}]  # the optimum is the least over these
        self.read(instance)

    def read(self, instance: dict) -> None:
        """The rest of the instance. D and E need only the arms' span."""
        self.span = self.algebra.projector(self.rows)
        self.rank = int(sum(row[k] for k, row in enumerate(self.span)))
        need(self.rank, "every arm is zero")

    def read_targets(self, instance: dict) -> Matrix:
        return matrix(instance.pop("targets"), self.width) if "targets" in instance else self.arms

    def read_means(self, instance: dict, points: Matrix) -> Vector:
        if "theta" not in instance:
            return vector(instance.pop("means"), len(points))
        return self.algebra.product([vector(instance.pop("theta"), self.width)], points)[0]

    def information(self, solution: Any) -> Matrix:
        weights = vector(solution, len(self.arms))
        is_capped = all(0 <= w <= cap for w, cap in zip(weights, self.caps, strict=True))
        need(is_capped, "a weight is negative, or above its cap")
        need(dot(self.costs, weights) == 1, "the weights, times any costs, do not sum to 1")
        for row, ceiling in zip(self.constraints, self.ceilings, strict=True):
            need(dot(row, weights) <= ceiling, "the weights break a constraint")
        runs = zip(weights + [ZERO] * len(self.rows), self.made, self.precisions, strict=False)
        return self.algebra.gram(self.rows, [(new + made) * p for new, made, p in runs])

    def scores(self, dual: Matrix) -> Vector:
        """What a unit of weight on each row adds to tr(NM)."""
        terms = zip(self.rows, self.algebra.product(self.rows, dual), self.precisions, strict=True)
        return [dot(row, image) * precision for row, image, precision in terms]

    def bound(self, case: Case, evidence: dict) -> Fraction:
        """Prices stand in for the constraints. Filling the best arms first then gives the most."""
        gain, dual = self.gain(case, evidence)
        prices = vector(evidence["prices"], len(self.constraints))
        need(min(prices, default=0) >= 0, "a price is negative")
        scores, arms, left = self.scores(dual), range(len(self.arms)), ONE
        net = [scores[i] - dot(prices, (row[i] for row in self.constraints)) for i in arms]
        most = dot(scores, self.made) + dot(prices, self.ceilings)
        for i in sorted(arms, key=lambda i: net[i] / self.costs[i], reverse=True):
            weight = min(self.caps[i], left / self.costs[i])
            most, left = most + weight * net[i], left - weight * self.costs[i]
        return gain and gain / most**self.power

    def is_at_most(self, upper: Fraction, solution: Any) -> bool:
        return upper >= 0 and self.value(solution) <= upper**self.power

    def value(self, solution: Any) -> Any:
        raise NotImplementedError

    def gain(self, case: Case, evidence: dict) -> tuple[Fraction, Matrix]:
        raise NotImplementedError


class Variances(Optimum):
    """The largest of yᵀM⁻y/divisor over some directions y; for A and I, their sum.

    By Cauchy-Schwarz, (Σ ν·y·u)² ≤ (Σ ν·yᵀM⁻y)·tr(NM), where N = Σ ν·uuᵀ. The first factor is at
    most the value times Σ ν·divisor or, if the value is a sum, times the largest ν·divisor.
    """

    def read(self, instance: dict) -> None:
        name = self.quantity
        self.is_sum = name in ("A", "I")
        if name == "A":  # these variances sum to the trace of M⁺
            targets = self.algebra.projector(self.rows)
        elif name == "minimax":
            targets = matrix(instance.pop("directions"), self.width)
        else:
            targets = self.read_targets(instance)
        self.points = [row[: self.d] for row in targets] + [[ZERO] * self.d]
        self.cases, count = [], 0
        for directions in self.directions(instance, targets):
            self.cases.append({})
            for a, b, divisor in directions:
                need(divisor > 0, "there is a tie, so the optimum is infinite")
                self.cases[-1][str(a) if b < 0 else f"{a}-{b}"], count = (a, b, divisor), count + 1
                need(
                    count <= MAX_DIRECTIONS,
                    f"it is past the size limit of {count - 1:,} directions",
                )

    def directions(self, instance: dict, targets: Matrix) -> Iterable[Iterable[Direction]]:
        """The definition of each quantity, as the directions of each case."""
        name, every = self.quantity, range(len(targets))
        if name in ("minimax", "G", "A", "I"):
            return [((a, -1, ONE * len(every) if name == "I" else ONE) for a in every)]
        if name in ("XY", "iota_xy"):
            subset = {index(a, 0, every[-1]) for a in instance.pop("subset", every)}
            return [((a, b, ONE) for a, b in combinations(sorted(subset), 2))]
        means = self.read_means(instance, targets)
        best = means.index(max(means))
        if name == "iota_star":
            return [((best, b, ONE) for b in every if b != best)]
        need((eps := number(instance.pop("eps"))) >= 0, "eps is negative")
        if name == "characteristic_time":
            return self.margins(instance, means, eps)
        if name == "rho_tilde":  # the gaps of this fit, which is part of the instance
            means = self.algebra.product([vector(instance.pop("fit"), self.d)], self.points)[0]
        gaps = {b: max(means[best] - means[b], eps) for b in every if b != best}
        return [((best, b, (gap / self.unit) ** 2) for b, gap in gaps.items())]

    def margins(self, instance: dict, means: Vector, eps: Fraction) -> Iterator[list[Direction]]:
        """For each right answer, the changes in the means that would just make it wrong."""
        every = range(len(means))
        order = sorted(every, key=means.__getitem__, reverse=True)
        cases: Iterable[Iterable[Direction]]
        if "level" in instance:
            level = number(instance.pop("level"))
            cases = [[(a, -1, abs(means[a] - level)) for a in every]]
        elif "control" in instance:
            b = index(instance.pop("control"), 0, every[-1])
            cases = [[(a, b, abs(means[a] - means[b])) for a in every if a != b]]
        elif (top := index(instance.pop("top"), 1, every[-1])) > 1 or not eps:
            need(not eps, "the top few are defined only for eps = 0")
            cases = [((a, b, means[a] - means[b]) for a, b in product(order[:top], order[top:]))]
        else:
            good = (a for a in every if means[order[0]] - means[a] < eps)
            cases = ([(a, b, means[a] - means[b]) for b in every if b != a] for a in good)
        for case in cases:
            yield [(a, b, ((lead + eps) / self.unit) ** 2 / 2) for a, b, lead in case]

    def variances(self, information: Matrix) -> tuple[list[dict[str, Any]], Fraction]:
        """Those of each case, and a factor that they all lack. None is for y outside M's span."""
        kept, table, det, unit = self.algebra.sweep(information)
        points, scale = self.algebra.cleared(self.points)
        heads, others = [[z[k] for k in kept] for z in points], set(range(self.d)) - set(kept)
        images = self.algebra.dots(heads, [[table[k][j] for k in kept] for j in range(self.d)])
        strays = [[u[j] - det * z[j] for j in others] for z, u in zip(points, images, strict=True)]
        images = [[image[k] for k in kept] for image in images]
        own = list(map(dot, heads, images))

        def variance(a: int, b: int, divisor: Fraction) -> Any:
            form = own[a] + own[b] - 2 * dot(heads[a], images[b])
            return int(form) / divisor if strays[a] == strays[b] else None

        cases = [{name: variance(*y) for name, y in case.items()} for case in self.cases]
        return cases, Fraction(unit, det * scale**2)

    def value(self, solution: Any) -> Any:
        cases, factor = self.variances(self.information(solution))
        finite = [[0, *case.values()] for case in cases if None not in case.values()]
        return factor * min(map(sum if self.is_sum else max, finite)) if finite else inf

    def gain(self, case: Case, evidence: dict) -> tuple[Fraction, Matrix]:
        directions = [case[name] for name in evidence["directions"]]
        need(len(set(directions)) == len(directions), "a direction is repeated")
        weights = vector(evidence["weights"], len(directions))
        vectors = [vector(u, self.d) for u in evidence["vectors"]]
        need(min(weights) >= 0, "a direction's weight is negative")
        (points, s), (whole, t) = map(self.algebra.cleared, (self.points, vectors))
        pairs = zip(directions, whole, strict=True)
        leads = [
            Fraction(int(dot(points[a], u) - dot(points[b], u)), s * t) for (a, b, _), u in pairs
        ]
        shares = list(map(mul, weights, (divisor for *_, divisor in directions)))
        share = max(shares) if self.is_sum else sum(shares)
        return dot(weights, leads) ** 2 / share, self.algebra.gram(vectors, weights)


class Determinant(Optimum):
    """det(M)^(−1/p) on the span. The eigenvalues of NM have the geometric mean at most tr(NM)/p."""

    def read(self, instance: dict) -> None:
        super().read(instance)
        self.power = self.rank

    def value(self, solution: Any) -> Any:
        volume = self.algebra.volume(self.information(solution), self.rank)
        return 1 / volume if volume else inf

    def gain(self, case: Case, evidence: dict) -> tuple[Fraction, Matrix]:
        dual = self.algebra.product(
            self.span, self.algebra.product(self.span, matrix(evidence["matrix"], self.d))
        )
        return self.rank**self.rank * self.algebra.volume(dual, self.rank), dual


class Eigenvalue(Optimum):
    """The least t with t·M ⪰ P, the projection onto the span. So t·tr(NM) ≥ tr(NP)."""

    def is_at_most(self, upper: Fraction, solution: Any) -> bool:
        rows = zip(self.information(solution), self.span, strict=True)
        self.algebra.sweep([[upper * m - p for m, p in zip(*row, strict=True)] for row in rows])
        return True

    def gain(self, case: Case, evidence: dict) -> tuple[Fraction, Matrix]:
        dual = matrix(evidence["matrix"], self.d)
        self.algebra.sweep(dual)
        return sum(map(dot, dual, self.span)), dual


class Misspecification(Optimum):
    """The least worst error e of a linear fit. If v is orthogonal to each, v·means ≤ ‖v‖₁·e."""

    def read(self, instance: dict) -> None:
        need(not self.has_limits, "a fit has no limits")
        points = self.arms + (self.read_targets(instance) if "targets" in instance else [])
        self.points, self.means = [x[: self.d] for x in points], self.read_means(instance, points)

    def value(self, solution: Any) -> Any:
        fit = vector(solution, self.d)
        return max(abs(dot(x, fit) - h) for x, h in zip(self.points, self.means, strict=True))

    def bound(self, case: Case, evidence: dict) -> Fraction:
        v = vector(evidence["weights"], len(self.points))
        need(not any(dot(v, column) for column in transposed(self.points)), "v is not orthogonal")
        return dot(v, self.means) / sum(map(abs, v))


KINDS: dict[str, type[Optimum]] = {
    "D": Determinant,
    "E": Eigenvalue,
    "misspecification": Misspecification,
}
KINDS |= dict.fromkeys(("minimax", "G", "XY", "A", "I", *COMPLEXITIES), Variances)


def read_claim(document: dict, algebra: Algebra) -> Optimum:
    instance, limits = {**document["instance"]}, {**document["limits"]}
    optimum = KINDS[document["quantity"]](document["quantity"], instance, limits, algebra)
    need(not (unread := [*instance, *limits]), f"{document['quantity']} takes no {unread}")
    return optimum


def by_theorem(optimum: Optimum) -> int | None:
    """Kiefer and Wolfowitz (1960): with no limits, the arms' G-optimal value is their rank."""
    if not isinstance(optimum, Variances) or optimum.quantity != "G" or optimum.has_limits:
        return None
    gram = optimum.algebra.gram(optimum.rows, optimum.precisions)
    return len(optimum.algebra.sweep(gram)[0]) if optimum.points[:-1] == optimum.rows else None


@contextmanager
def step(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f'The proof fails at the step "{name}": {cause}.') from None


def without_repeats(pairs: list[tuple[str, Any]]) -> dict:
    need(len(dict(pairs)) == len(pairs), "a key is repeated")
    return dict(pairs)


@dataclass(frozen=True, repr=False)
class Proof:
    """Rational bounds on an optimum, with all that is needed to check them.

    Attributes
    ----------
    lower, upper : Fraction
        They are equal where the optimum is known exactly.
    document : dict
        What `save` writes: the ``quantity``, its ``instance`` and ``limits``, and the evidence.
    """

    lower: Fraction
    upper: Fraction
    document: dict

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON, with every number as text such as "3/4"."""
        Path(path).write_text(json.dumps(self.document, indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def save_checker(path: str | PathLike[str]) -> None:
        """Write the checker, a Python script that needs no package, to send with a proof."""
        Path(path).write_bytes(Path(__file__).read_bytes())

    def __repr__(self) -> str:
        instance, limits = self.document["instance"], self.document["limits"]
        facts = [
            f"{len(instance[key])} {key}"
            for key in ("arms", "targets", "directions")
            if key in instance
        ]
        for key, value in instance.items():
            if not isinstance(value, list) and (key, value) not in (
                ("eps", "0"),
                ("noise_sd", "1"),
            ):
                facts.append(f"{key} = {value}")
        facts += [
            f"with the stated {key}"
            for key in ("subset", "fit", "noise_sd")
            if isinstance(instance.get(key), list)
        ]
        facts += [f"with {', '.join(limits)}"] if limits else []
        if self.document["quantity"] == "characteristic_time" and number(instance["eps"]):
            facts.append("a limit as delta falls to 0")
        low, high = (
            Context(12, side).divide(*end.as_integer_ratio())
            for end, side in ((self.lower, "ROUND_FLOOR"), (self.upper, "ROUND_CEILING"))
        )
        claim = (
            f"is exactly {self.lower}" if self.lower == self.upper else f"is from {low} to {high}"
        )
        return f"Proved: {self.document['quantity']} ({', '.join(facts)}) {claim}."


def check_proof(path: str | PathLike[str]) -> Proof:
    """Check a saved proof in exact arithmetic, from its instance alone.

    Parameters
    ----------
    path : path
        A file from `Proof.save`.

    Raises
    ------
    ValueError
        If the file is damaged, or does not prove its claim. The message names the step that fails.
    """
    with step("reading the file"):
        document = json.loads(Path(path).read_bytes(), object_pairs_hook=without_repeats)
        need([document[key] for key in FORMAT] == [*FORMAT.values()], f"it is not {FORMAT}")
        keys = {*FORMAT, "quantity", "instance", "limits", "lower", "upper", "solution", "duals"}
        need(set(document) == keys, f"{sorted(set(document) ^ keys)} is missing or unknown")
        lower, upper = number(document["lower"]), number(document["upper"])
        need(lower <= upper, "its lower bound is above its upper bound")
    with step("the instance"):
        optimum = read_claim(document, Algebra())
    if (rank := by_theorem(optimum)) is not None:
        with step("the rank"):
            need(lower <= rank <= upper, f"the optimum is the rank, which is {rank}")
        return Proof(lower, upper, document)
    with step("the upper bound"):
        need(optimum.is_at_most(upper, document["solution"]), "the solution's value is larger")
    with step("the lower bound"):
        for case, evidence in (
            zip(optimum.cases, document["duals"], strict=True) if lower > 0 else ()
        ):
            need(lower**optimum.power <= optimum.bound(case, evidence), "the dual proves less")
    return Proof(lower, upper, document)


if __name__ == "__main__":
    try:
        need(sys.argv[1:], "Give the proof's file: python proof_checker.py proof.json")
        sys.stdout.writelines(f"{check_proof(path)}\n" for path in sys.argv[1:])
    except (ValueError, OSError) as error:
        sys.exit(str(error))
