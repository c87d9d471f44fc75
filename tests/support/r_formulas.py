"""Seeded random formulas over every function that docs/tables.md lists, and R's fits of them.

    python tests/support/r_formulas.py [COUNT]

With R installed, that rewrites tests/tables/lm.json. A fit is kept as a few weighted sums of its
fitted values, and as null where R refuses the formula or drops a row.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SAVED = Path(__file__).parents[1] / "tables" / "lm.json"
ROWS = 60

NUMBERS = [
    *["a", "b", "x", "a", "b", "x"],
    *(
        f"{name}(x/50)"
        for name in [
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "asin",
            "acos",
            "atan",
            "exp",
            "expm1",
        ]
    ),
    *(f"{name}(x)" for name in ["sqrt", "log", "log2", "log10", "log1p"]),
    *(f"{name}({{n}}/3)" for name in ["floor", "ceiling", "trunc", "round", "as.integer"]),
    *(f"({{n}} - {name}(x))" for name in ["mean", "median", "sd", "var", "min", "max", "sum"]),
    *("abs({n} - 2)", "sign({n} - 2)", "log(x, 3)", "log(x, base=2)", "round({n}/20, 1)"),
    *("pmax({n}, {n}, {n})", "pmin({n}, 2, {n})", "ifelse({l}, {n}, {n})", "({n} + {n})"),
    *("{n} * {n}", "-{n}^2", "{n}/x", "({l}) + ({l})", "({l}) - ({l})", "-({l})", "({l}) * {n}"),
    *("as.numeric({l})", "as.numeric(factor(x))", "as.numeric(as.character(x))"),
    "as.numeric(factor(n, levels=c('low', 'medium', 'high')))",
    "as.integer(ordered(n, c('high', 'low', 'none', 'medium')))",
    "(x - quantile(x, 0.3))",
]
LOGICALS = [
    *("{n} > 1.7", "a <= 2", "b == 1", "x != 5", "g == 'u'", "n != 'low'", "!({l})", "!a > 1"),
    *("{l} & {l}", "{l} | {l}", "x > mean(x)", "(a > 1) == TRUE"),
]
FACTORS = [
    *["a", "b", "x", "g", "n", "g", "n"],
    *("I({n})", "I({n})", "I({n})", "I({l})", "I({l})", "ifelse({l}, 'p', 'q')"),
    *("ifelse({l}, TRUE, FALSE)", "factor(a)", "as.factor(b)", "ordered(n)", "as.character(a)"),
    *("factor({l})", "relevel(factor(g), ref='v')", "interaction(g, b)", "scale(x)", "log(x)"),
    *("poly(x, 2)", "poly(x, 2, raw=TRUE)", "poly(a, x, degree=2)", "ns(x, 3)", "bs(x, df=5)"),
    *("ns(x, knots=c(4, 9))", "bs(x, degree=2, df=4)", "cut(x, 3)", "cut(x, c(0, 5, 9, Inf))"),
    *("cut(x, c(1, 5, 20), include.lowest=TRUE)", "cut(x, c(1, 5, 30), right=FALSE)"),
    "cut(x, quantile(x, c(0, 0.5, 1)), include.lowest=TRUE)",
]
SHAPES = [
    *("{f}", "{f} + {f}", "{f} * {f}", "{f}:{f}", "{f}/{f}", "0 + {f}", "{f} + {f} - 1"),
    *("({f} + {f} + {f})^2", "{f} + {f} %in% {f}", "{f} * ({f} + {f})", "({f} + {f})/{f}"),
    *(
        "{f}/({f} + {f})",
        "0 + {f}:{f}",
        "{f} + {f}:{f}",
        "g * a * b - g:a:b + {f}",
        "{f} %in% ({f} + {f})",
        "{f} * {f} %in% {f}",
        "g:{f} + g:{f}",
        "x:{f} + x:{f}",
    ),
]
LEFT = ["y", "y", "y", "log(y)", "I(y + a)", "y - a", "y/x", "scale(y)", "I(y > 10)"]


def table():
    rng = np.random.default_rng(0)
    levels = {"a": [0, 1, 2, 3], "b": [1, 2, 4], "x": [1, 2, 3, 5, 7, 9, 12, 15, 20]}
    levels |= {"g": list("uvw"), "n": ["low", "medium", "high"]}
    rows = pd.DataFrame({name: rng.choice(own, ROWS) for name, own in levels.items()})
    return rows.assign(y=rng.uniform(5, 15, ROWS).round(2), z=0)


def formulas(count, seed=0):
    rng = np.random.default_rng(seed)

    def drawn(choices, depth):
        plain = [one for one in choices if "{" not in one]
        text = rng.choice(choices if depth < 3 else plain)
        for mark, kind in [("{f}", FACTORS), ("{n}", NUMBERS), ("{l}", LOGICALS)]:
            while mark in text:
                text = text.replace(mark, drawn(kind, depth + 1), 1)
        return str(text)

    # The left side has a copy of any setting, which may not be on both.
    left = (drawn(LEFT, 0).replace(" a", " a2").replace("/x", "/x2") for _ in range(count))
    texts = [f"{own} ~ {drawn(SHAPES, 0)}" for own in left]
    texts += [f"y ~ g:{drawn([one], 0)}" for one in [*FACTORS, *(f"I({n})" for n in NUMBERS)]]
    # Products of bases in one variable have columns of rounding error, whose rank is anyone's.
    return [text for text in texts if len(re.findall(r"\b(ns|bs|cut)\(", text)) < 2]


def with_copies():
    return table().assign(a2=table().a, x2=table().x)


def signature(fitted):
    return np.random.default_rng(1).normal(size=(3, ROWS)) @ fitted


_SCRIPT = """library(splines); d <- read.csv("table.csv")
for (f in readLines("formulas.txt")) cat(tryCatch(
  sprintf("%.15g", suppressWarnings(fitted(lm(as.formula(f), d, tol = 1e-10)))),
  error = function(e) "0"), "\\n")
"""


def fitted_by_r(texts):
    with tempfile.TemporaryDirectory() as folder:
        with_copies().to_csv(f"{folder}/table.csv", index=False)
        Path(folder, "formulas.txt").write_text("\n".join(texts) + "\n")
        lines = subprocess.check_output(["Rscript", "-"], input=_SCRIPT, cwd=folder, text=True)
    fits = (np.array(line.split(), float) for line in lines.splitlines())
    return [signature(fit).round(7).tolist() if len(fit) == ROWS else None for fit in fits]


if __name__ == "__main__":
    texts = formulas(int(sys.argv[1]) if sys.argv[1:] else 300)
    lines = (
        f"{json.dumps(k)}: {json.dumps(v)}"
        for k, v in dict(zip(texts, fitted_by_r(texts), strict=True)).items()
    )
    SAVED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
