"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Json = Annotated[bool, Option("--json", help="Print the result alone, as JSON.")]
Details = Annotated[bool, Option("--details", help="Print all that the summary leaves out.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int, Option(help="Processes to use; -1 for every core.")]
Solver = Annotated[str, Option(help="auto, cvxpy or newton.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Eps = Annotated[
    float | None, Option(help="How close to the best is close enough, in the outcome's units.")
]
Power = Annotated[
    float | None,
    Option(help="With --lift: the chance of selecting a setting that has it. By default 0.8."),
]
Screen = Annotated[
    bool, Option("--screen", help="First drop the settings that the pilot rules out.")
]
ReusePilot = Annotated[
    bool, Option("--reuse-pilot", help="Count the table's own runs as already made.")
]
Looks = Annotated[
    int, Option(metavar="L", help="Make the plan's runs in L parts, and stop early if it is clear.")
]
BlockSize = Annotated[
    str | None,
    Option(
        metavar="N",
        help="Share the plan's runs among blocks of N, such as plots. By default N is the pilot's, "
        "and 'none' keeps one block.",
    ),
]
Groups = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=N", help="The new levels of a grouping, as in site=8. May be repeated."),
]
GroupCosts = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=COST",
        help="What one new level costs, as in site=50. Without --cost, a run costs 1.",
    ),
]
Costs = Annotated[
    str | None,
    Option(metavar="1,4,...", help="Each setting's cost, in order. For a column, see --cost."),
]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML page here.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Write the allocation to this .csv or .xlsx file.")
]
Sheet = Annotated[
    str | None,
    Option("--sheet", help="The sheet of an .xlsx file: its name, or its number from 1."),
]
Encoding = Annotated[
    str | None, Option(help="Of text files, such as cp932. By default UTF-8, or else Windows-1252.")
]
ALGORITHM_HELP = "A name such as RAGE, or a call such as 'TrackBudget(500, select_model=True)'."


@dataclass(frozen=True)
class Asked:
    """The flags that ask a question."""

    eps: Eps = None
    top: Annotated[
        int | None, Option(metavar="M", help="Ask for the best M, in place of the best.")
    ] = None
    threshold: Annotated[
        float | None,
        Option(metavar="X", help="Ask for every setting that is better than this level."),
    ] = None
    control: Annotated[
        str | None, Option(metavar="LABEL", help="Ask for every setting that beats this one.")
    ] = None

    lift: Annotated[
        str | None,
        Option(
            metavar="L",
            help="With --control: select only what is shown to beat it. L is the least gain worth "
            "finding, in the outcome's units or as a percentage, such as 5%.",
        ),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """The library's ``eps`` and ``question``, which is None for the best."""
        from theory.questions.options import from_options

        return {"eps": self.eps, "question": from_options(**vars(self))}
