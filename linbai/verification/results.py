"""What `verify` and `falsify` return, and how it reads."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from designs import Proof
from linbai.support import text
from theory.claims.claim import DEPARTURE
from theory.claims.evidence import Evidence, Verdict
from theory.claims.search import SearchRecord

NOT_A_PROOF = "'holds' means that no counterexample turned up; it is not a proof."

# These keep the default report to one screen.
_MOST_ROWS, _MOST_FAILURES, _LONGEST_DETAIL, _LONGEST_EXAMPLE = 8, 3, 260, 300

_UNDECIDED = {
    Verdict.INCONCLUSIVE: "Too close to tell",
    Verdict.NOT_APPLICABLE: "Not checked, since a hypothesis fails",
    Verdict.VACUOUS: "Not checked, since they say nothing here",
}


@dataclass(frozen=True, eq=False, repr=False)
class Finding(text.Readable):
    """What a search showed about one statement.

    Attributes
    ----------
    verdict : str
        "holds", "violated", "inconclusive", "vacuous", "not applicable" or "error"; from an exact
        check, also "equal to within the bracket".
    counts : dict
        How many examples had each verdict.
    tightest_ratio : float or None
        The largest ratio of the smaller side to the larger; near 1, a constant has no room.
    tightest : Instance, dict or None
        The example with that ratio.
    counterexample : Instance, dict or None
        The smallest example found that violates the statement, or that raised the error.
    detail : str
        The two sides there, the error, or why nothing applied.
    seed : int
        The seed, which repeats the result.
    is_exact : bool
        Whether each example was judged in rational arithmetic.
    proofs : tuple of Proof
        If so, one for each design solved on the counterexample or, failing one, on the tightest
        example with this verdict.

    Examples
    --------
    >>> import linbai as lb
    >>> found = lb.falsify(lambda case: (case.dim, 2), rng=0)
    >>> found.verdict, found.counterexample.dim
    ('violated', 3)
    """

    verdict: Verdict
    counts: dict[str, int]
    tightest_ratio: float | None
    tightest: Any
    counterexample: Any
    detail: str
    seed: int
    is_exact: bool = False
    proofs: tuple[Proof, ...] = ()

    @classmethod
    def of(cls, tally: SearchRecord, seed: int, *, is_exact: bool = False) -> "Finding":
        """From a finished search."""
        counts = {kind.value: tally.counts[kind] for kind in Verdict if tally.counts[kind]}
        none = Evidence(tally.verdict, None, "No example could be generated.")
        telling = tally.telling.get(tally.verdict, none)
        found = tally.tightest_ratio, tally.tightest, tally.counterexample, telling.detail
        return cls(tally.verdict, counts, *found, seed, is_exact, telling.proofs)

    @property
    def applicable(self) -> int:
        """How many examples met the hypotheses."""
        return sum(self.counts.values()) - self.counts.get(Verdict.NOT_APPLICABLE, 0)

    def __str__(self) -> str:
        if self.counterexample is not None:
            lines = [f"{self.verdict}: {self.detail}", repr(self.counterexample)]
            return "\n".join(lines + [str(proof) for proof in self.proofs[:_MOST_ROWS]])
        tried = sum(self.counts.values())
        if self.verdict != Verdict.HOLDS:
            share = f" on {self.counts[self.verdict]} of {tried} examples" if tried > 1 else ""
            return f"{self.verdict}{share}: {self.detail}"
        tightest = self.tightest_ratio
        ratio = "" if tightest is None else f" The tightest ratio was {tightest:.4g}."
        rest = "".join(
            f", and is {verdict} on {self.counts[verdict]}"
            for verdict in (Verdict.EQUAL, Verdict.INCONCLUSIVE)
            if verdict in self.counts
        )
        held = f"holds{' exactly' if self.is_exact else ''} on {self.counts['holds']} of {tried}"
        return text.paragraph(f"{held} examples{rest}.{ratio} {NOT_A_PROOF}")


@dataclass(frozen=True, eq=False, repr=False)
class Verification(text.Readable):
    """What `verify` returns.

    Attributes
    ----------
    findings : dict
        From each claim's id to its `Finding`.
    expected : dict
        From each id to "holds", or "violated" for a statement that is false as printed.
    sources : dict
        From each id to where the claim comes from.
    seed : int
        The seed, which repeats the result.
    unrefuted : tuple of str
        Statements that are false as printed, but that the search failed to refute.
    inexact : tuple of str
        With ``exact=True``, the claims that could be checked only in floating point or by trials.

    Examples
    --------
    >>> import linbai as lb
    >>> result = lb.verify(lb.CLAIMS["h2_le_h1"].strengthened(1.01), examples=20, rng=0)
    >>> result.ok, result.failures
    (False, ['h2_le_h1'])
    """

    findings: dict[str, Finding]
    expected: dict[str, Verdict]
    sources: dict[str, str]
    seed: int
    unrefuted: tuple[str, ...] = ()
    inexact: tuple[str, ...] = ()

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """From each claim's id to its verdict."""
        return {name: finding.verdict for name, finding in self.findings.items()}

    @property
    def failures(self) -> list[str]:
        """The claims whose check crashed, found faulty code, or went the wrong way."""
        return [
            name
            for name, found in self.findings.items()
            if found.verdict == Verdict.ERROR
            or found.verdict == Verdict.VIOLATED != self.expected[name]
            or found.detail.startswith(DEPARTURE)
            or name in self.unrefuted
        ]

    @property
    def ok(self) -> bool:
        """Whether there are no `failures`."""
        return not self.failures

    @property
    def warnings(self) -> list[str]:
        """The claims that were left undecided, on all their examples or on some."""
        lists = {why: self._with(verdict) for verdict, why in _UNDECIDED.items()}
        lists["Too close to tell on a few examples"] = self._some(Verdict.INCONCLUSIVE)
        lists["Shown only to be equal to within the bracket"] = self._with(
            Verdict.EQUAL
        ) + self._some(Verdict.EQUAL)
        lists["Not checked in rationals"] = (
            [text.listed(list(self.inexact), most=4)] if self.inexact else []
        )
        return [f"{why}: {', '.join(names)}." for why, names in lists.items() if names]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A counterexample is the Python that rebuilds it."""
        findings = {name: _plain(found) for name, found in self.findings.items()}
        names = ("verdicts", "ok", "failures", "warnings", "expected", "inexact")
        own = {name: getattr(self, name) for name in names}
        return text.jsonable(own | {"findings": findings, "seed": self.seed})

    def table(self) -> pd.DataFrame:
        """A row per claim: its verdict, how many examples counted, and its tightest ratio."""
        return pd.DataFrame(map(self._row, self.findings))

    def details(self) -> str:
        """The long report: the table, and each claim that did not simply hold, with its example."""
        notes = (
            f"{NOT_A_PROOF} The tightest ratio is the smaller side over the larger: near 1, the "
            "constant has no room. For simulated claims it uses the observed frequency. "
            f"'(known)' marks a statement that is false as printed. Seed {self.seed}."
        )
        others = [
            f"{name} ({self.sources[name]}) {found}"
            for name, found in self.findings.items()
            if found.verdict != Verdict.HOLDS
        ]
        return "\n\n".join(
            [self._answer(), text.table(self.table()), text.paragraph(notes), *others]
        )

    def __str__(self) -> str:
        failures, is_short = self.failures, len(self.findings) <= _MOST_ROWS
        shown = failures[: 1 if is_short else _MOST_FAILURES]
        warned = [text.paragraph(warning, "Warning: ") for warning in self.warnings]
        step = f"--claim {failures[0]} --details" if failures else "--details"
        parts = [
            self._answer(),
            *map(self._in_brief, self.findings if len(self.findings) == 1 else shown),
            "\n".join(warned),
            text.table(self.table()) if is_short else "",
            text.paragraph(
                f"Next: {step} (in Python, .details()) gives the full report, and --list what the "
                f"claims say. Seed {self.seed}."
            ),
        ]
        return "\n\n".join(filter(None, parts))

    def _row(self, name: str) -> dict[str, Any]:
        found = self.findings[name]
        is_known = found.verdict == self.expected[name] == Verdict.VIOLATED
        shown = (found.verdict, Verdict.NOT_APPLICABLE)
        others = (f"{count} {kind}" for kind, count in found.counts.items() if kind not in shown)
        return {
            "claim": name,
            "verdict": f"{found.verdict} (known)" if is_known else found.verdict.value,
            "met hypotheses": f"{found.applicable} of {sum(found.counts.values())}",
            "tightest ratio": math.nan if found.tightest_ratio is None else found.tightest_ratio,
            "of those": ", ".join(others),
        }

    def _answer(self) -> str:
        failures = self.failures
        held = self._with(Verdict.HOLDS, Verdict.HOLDS)
        refuted = [n for n in self._with(Verdict.VIOLATED, Verdict.VIOLATED) if n not in failures]
        should_hold = sum(verdict == Verdict.HOLDS for verdict in self.expected.values())
        exactly = sum(found.is_exact for found in self.findings.values())
        sentences = [
            f"FAILED: {', '.join(failures)}." if failures else "Nothing failed.",
            f"Claims that hold: {len(held)} of {should_hold}." if should_hold else "",
            NOT_A_PROOF if held else "",
            f"Judged in rationals on each example: {exactly}." if exactly else "",
            f"Refuted, as expected of statements that are false as printed: {len(refuted)}."
            if refuted
            else "",
        ]
        return text.paragraph(" ".join(filter(None, sentences)))

    def _in_brief(self, name: str) -> str:
        found = self.findings[name]
        detail = found.detail
        if len(detail) > _LONGEST_DETAIL:
            detail = f"{detail[:_LONGEST_DETAIL]} ..."
        if name in self.unrefuted:
            detail = (
                f"it is false as printed, but its counterexample no longer shows that. {detail}"
            )
        brief = text.paragraph(f"{name} ({self.sources[name]}) {found.verdict}: {detail}")
        example = "" if found.counterexample is None else repr(found.counterexample)
        return f"{brief}\n{example}" if 0 < len(example) <= _LONGEST_EXAMPLE else brief

    def _some(self, verdict: Verdict) -> list[str]:
        """The claims that hold, but have some examples with this verdict."""
        return [
            f"{name} (on {found.counts[verdict]} of {found.applicable})"
            for name, found in self.findings.items()
            if found.verdict == Verdict.HOLDS and verdict in found.counts
        ]

    def _with(self, verdict: Verdict, expected: Verdict | None = None) -> list[str]:
        return [
            name
            for name, found in self.findings.items()
            if found.verdict == verdict and expected in (None, self.expected[name])
        ]


def _plain(found: Finding) -> dict[str, Any]:
    names = ("verdict", "applicable", "counts", "tightest_ratio", "detail", "is_exact")
    example = None if found.counterexample is None else repr(found.counterexample)
    return {name: getattr(found, name) for name in names} | {"counterexample": example}
