"""Tables as LaTeX, in which a name is text unless it is `Math`."""

from collections.abc import Sequence

from tabulate import LATEX_ESCAPE_RULES

from linbai.support.names import Math

_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"|": r"\textbar{}"})


def escaped(name: object) -> str:
    r"""As LaTeX.

    Examples
    --------
    >>> print(escaped("5% $x_1$"), escaped(Math("5% $x_1$")))
    5\% \$x\_1\$ 5\% $x_1$
    """
    parts = name.parts if isinstance(name, Math) else [" ".join(str(name).split())]
    return "".join(
        f"${part}$" if at % 2 else part.translate(_ESCAPES) for at, part in enumerate(parts)
    )


def tabular(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    n_labels: int,
    groups: Sequence[tuple[str, int]] = (),
) -> str:
    """A booktabs table whose first ``n_labels`` columns are names.

    ``groups`` head the other columns: each is a heading, and how many columns it spans.
    """
    cells = [[escaped(cell) for cell in row] for row in (headings, *rows)]
    for row in cells:  # a bracket or star would be read as part of the \\ before it
        row[0] = f"{{}}{row[0]}" if row[0].startswith(("[", "*")) else row[0]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *body = (" & ".join(map(str.ljust, row, widths)) + r" \\" for row in cells)
    spans, rules, last = [""] * n_labels, "", n_labels
    for heading, count in groups:
        spans.append(rf"\multicolumn{{{count}}}{{c}}{{{escaped(heading)}}}")
        rules, last = rules + rf"\cmidrule(lr){{{last + 1}-{last + count}}}", last + count
    above = [" & ".join(spans) + r" \\", rules] if groups else []
    layout = "l" * n_labels + "r" * (len(headings) - n_labels)
    lines = [r"\toprule", *above, head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{layout}}}", *lines, r"\end{tabular}", ""])
