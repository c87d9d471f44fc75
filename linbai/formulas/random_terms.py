"""Random intercepts as lme4, nlme and aov spell them."""

import re
from typing import NamedTuple

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\bError\s*\(|[(){}|]""")
_LABELLED = re.compile(r"\b(?:C|factor|as\.factor)\(\s*(`[^`]+`|[^(),]+?)\s*\)")
_NAME = re.compile(r"%in%|`[^`]+`|[^\s:/*+,()`%][^:/*+,()`%]*")


class Spelt(NamedTuple):
    """One term. ``is_stratum`` if it is only a part of a longer Error(), which may list strata
    that the formula or the residual already holds.
    """

    name: str
    columns: tuple[str, ...]
    is_stratum: bool = False


def split_random(formula: str) -> tuple[str, list[str]]:
    """The formula without its random terms, and each of those as it was written.

    Examples
    --------
    >>> split_random("y ~ (1 | site) + gen + Error(rep/nitro)")
    ('y ~ gen', ['(1 | site)', 'Error(rep/nitro)'])
    """
    if not isinstance(formula, str):
        return formula, []
    spans, depth, start, is_random = [], 0, 0, False
    for token in _TOKEN.finditer(formula):
        if token[0][-1] in "({" and token[0][0] not in "`\"'":
            if not depth:
                start, is_random = token.start(), len(token[0]) > 1
            depth += 1
        elif token[0] == "|" and depth == 1 and formula[start] == "(":
            is_random = True
        elif token[0] in (")", "}"):
            depth -= 1
            is_a_term = formula[:start].rstrip()[-1:] in ("+", "~")
            if not depth and is_random and is_a_term and _ends_a_term(formula[token.end() :]):
                spans.append((start, token.end()))
    return without_terms(formula, spans), [formula[start:end] for start, end in spans]


def without_terms(formula: str, spans: list[tuple[int, int]]) -> str:
    """The formula less the terms at these places, each of which follows a plus or the tilde."""
    fixed = formula
    for start, end in reversed(spans):
        before, after = fixed[:start].rstrip(), fixed[end:].strip()
        if before.endswith("+"):
            fixed = f"{before[:-1].rstrip()} {after}".rstrip()
        else:
            fixed = f"{before} {after.removeprefix('+').strip() or 1}"
    return fixed


def columns_in(text: str) -> list[str]:
    """Those that some random terms name."""
    names = _NAME.findall(_LABELLED.sub(r"\1", _groups(text)[0]))
    return [_column(name) for name in names if name != "%in%"]


def expanded(text: str) -> list[Spelt]:
    """The terms that some text means. A slash nests, and a colon combines.

    Examples
    --------
    >>> [term.name for term in expanded("(1 | site/rep)") + expanded("gen : site")]
    ['site', 'site:rep', 'gen:site']
    """
    from linbai.formulas.formula import Formula  # live commands have no use for formulaic

    groups, are_strata = _groups(text)
    bare = _LABELLED.sub(r"\1", groups).replace(",", "+")
    quoted = _NAME.sub(lambda name: name[0] if name[0] == "%in%" else f"`{_column(name[0])}`", bare)
    try:
        terms = Formula(f"~ {quoted}").term_columns
    except ValueError:
        raise ValueError(
            f"The random term {text!r} cannot be read. Name the columns that make its groups, as "
            "in site, site:gen or site/rep."
        ) from None
    if len(terms) == 1 and not re.search(r"[/*+,]|%in%", groups):
        return [Spelt(re.sub(r"\s*:\s*", ":", groups.replace("`", "")), terms[0])]
    return [Spelt(":".join(own), own, are_strata) for own in terms]


def _ends_a_term(rest: str) -> bool:
    return rest.lstrip()[:1] in ("", "+", "-")


def _groups(text: str) -> tuple[str, bool]:
    """What names the groups, and whether it was an Error()."""
    text = text.strip().removeprefix("~").strip()
    if strata := re.fullmatch(r"Error\s*\((.*)\)", text, re.DOTALL):
        return strata[1].strip(), True
    if barred := re.fullmatch(r"(\()?([^|`]*)\|+(.*)(?(1)\))", text, re.DOTALL):
        if barred[2].strip() != "1":
            groups, slope = barred[3].strip(), re.sub(r"^[01]\s*\+\s*", "", barred[2].strip())
            raise ValueError(
                f"{text} is a random slope, and only random intercepts can be fitted. To let the "
                f"effect of {slope} differ between groups, write (1|{groups}) + "
                f"(1|{groups}:{slope}), which gives each of its values an effect in each group."
            )
        text = barred[3]
    return text.strip(), False


def _column(name: str) -> str:
    return name.strip().strip("`")
