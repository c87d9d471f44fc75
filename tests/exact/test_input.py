import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linbai as lb

pytestmark = pytest.mark.usefixtures("brief")

FACTORS = {"a": list("xyz"), "t": lb.Between(-1, 1)}
MANY = {f"x{at}": [-1, 1] for at in range(30)}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"runs": 3}, "runs=3 is fewer than the formula's 4 parameters"),
        ({"runs": 5, "block_size": 2}, "6 parameters of the formula and of 3 blocks"),
        ({"runs": 10**9}, "past the size limit of 2,000"),
        ({"runs": 6.5}, "runs must be a whole number"),
        ({"forbid": "t>-2"}, "rules out every setting"),
        ({"forbid": ["a=x|y", "a=z"]}, "rules out every setting"),
        ({"forbid": lambda s: s.t < 2}, "left no setting"),
        ({"forbid": "u>1"}, "names 'u'"),
        ({"forbid": lambda s: s.u > 1}, "a column for each factor: a, t"),
        ({"hard_to_change": "a", "block_size": 4}, "too few whole plots for a: 2, .* most 2"),
        ({"hard_to_change": "u"}, "hard_to_change names 'u'"),
        ({"block_size": 1}, "block_size must be a whole number from 2"),
        ({"criterion": "G"}, "criterion must be 'D', 'A' or 'I'"),
        ({"formula": "~ a + u"}, "names 'u', which is not among the factors"),
        ({"formula": "~ C(t)"}, "takes 't' as labels"),
        ({"formula": "~ I(1 / t)"}, "not finite for t=0"),
        ({"formula": "~ t + (1|site)"}, "no random term"),
        ({"formula": "~ t + (1|block)"}, "Give block_size"),
        ({"formula": "~ t + C(block)", "block_size": 4}, "Leave block out"),
        ({"forbid": "0<t<1"}, "give its bounds"),
        ({"forbid": lambda a, t: t > 0}, "one table, with a column"),
        ({"factors": MANY, "formula": "~ .^3"}, "past the size limit of 300"),
        ({"factors": {"a": range(2000)}, "formula": "~ C(a)"}, "past the size limit of 300"),
        ({"factors": FACTORS | {"a": []}}, "one level or more"),
        ({"factors": FACTORS | {"a": ["x", " "]}}, "none may be blank"),
        ({"factors": FACTORS | {"a": [1, 1.0]}}, "level 1.0 twice"),
        ({"factors": FACTORS | {"a": "xyz"}}, "a list of levels or lb.Between"),
        ({"factors": FACTORS | {"a": range(10**9)}}, "past the size limit of 10,000"),
        ({"factors": FACTORS | {"Block": [1, 2]}, "block_size": 4}, "named 'block'"),
        ({"factors": {f"x{at}": [0, 1] for at in range(201)}}, "past the size limit of 200"),
        ({"factors": MANY, "formula": "~ .^2"}, "466 parameters, past the size limit of 300"),
    ],
)
def test_bad_input_gets_its_cause(given, message):
    with pytest.raises(ValueError, match=message):
        lb.exact_design(**{"factors": FACTORS, "formula": "~ a + t", "runs": 8} | given)


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ((1, 1), "empty range"),
        ((2, 1), "empty range"),
        ((0, np.inf), "finite"),
        (("0", 1), "finite"),
        ((1e12, 1e12 + 1), "too narrow"),
    ],
)
def test_a_bad_range(ends, message):
    with pytest.raises(ValueError, match=message):
        lb.Between(*ends)


def test_a_rule_that_matches_nothing_is_doubted():
    with pytest.warns(lb.StudyWarning, match="rules out nothing by t>5"):
        lb.exact_design(FACTORS, "~ a + t", 6, forbid="t>5")


@pytest.mark.parametrize("rule", ["a=x, t=1", {"t": (0, 1)}])
def test_a_rule_on_single_values_of_a_range_is_doubted(rule):
    with pytest.warns(lb.StudyWarning, match="only exact values of the range t"):
        lb.exact_design(FACTORS, "~ a + t", 6, forbid=rule)


@pytest.mark.parametrize(("rule", "ends"), [("x>0.3", [0, 0.3]), ("x<=0.3", [0.4, 0.5])])
def test_a_bound_is_the_level_that_rounding_has_moved(rule, ends):
    design = lb.exact_design({"x": 0.1 * np.arange(6)}, "~ x", 2, forbid=rule, rng=0)
    assert sorted(design.table.x) == pytest.approx(ends)


def test_one_label_in_the_formula_is_doubted():
    with pytest.warns(lb.StudyWarning, match="'a' has the one level 'x'"):
        assert not lb.exact_design(FACTORS | {"a": ["x"]}, "~ a + t", 4).left_out


def test_typed_levels_reach_the_sheet_as_they_were_typed(cli):
    levels = {"d": ["1", "2", "none"], "p": ["10%", "20%"], "id": ["01", "02"], "n": ["-1", "1"]}
    flags = [f"--factors={name}={','.join(own)}" for name, own in levels.items()]
    cli("design", *flags, "--formula", "~ C(d) + p + id + n", "--runs", 8, "-o", "s.csv")
    assert {n: sorted(set(own)) for n, own in pd.read_csv("s.csv", dtype=str).items()} == levels


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--hard-to-change", "w"), "Random terms: block"),
        (("--block-size", 4), "Blocks: block"),
        (("--factors", "block=1,2"), "Blocks: none"),
    ],
)
def test_the_suggested_analysis_has_the_layout(cli, flags, said):
    factors = ("--factors", "w=A,B", "--factors", "result=1,2")
    made = cli("design", *factors, *flags, "--formula", "~ result", "--runs", 16, "-o", "s.csv")
    sheet = pd.read_csv("s.csv").assign(outcome=np.random.default_rng(0).normal(size=16))
    sheet.to_csv("s.csv", index=False)
    assert said in cli(*shlex.split(made.err.partition(": linbai ")[2])).out


def test_levels_come_back_as_they_were_given():
    factors = {"n": [3, 1, 2], "on": [True, False], "Oven type": ["=A", "b c"]}
    table = lb.exact_design(factors, "~ C(n) + on + `oven type`", 12, rng=0).table
    assert {name: set(map(repr, table[name].tolist())) for name in table} == {
        name: set(map(repr, levels)) for name, levels in factors.items()
    }


def test_a_factor_that_the_formula_leaves_out_is_spread_within_the_rules():
    factors = FACTORS | {"who": ["Al", "Bo"]}
    design = lb.exact_design(factors, "~ a + t", 12, rng=0)
    assert design.left_out == ("who",)
    assert (pd.crosstab(design.table.a, design.table.who) == 2).all(axis=None)
    ruled = lb.exact_design(factors, "~ a + t", 12, forbid=["a=x, who=Al", "a=y, who=Bo"], rng=0)
    assert ruled.efficiency == pytest.approx(1)
    assert {("x", "Al"), ("y", "Bo")}.isdisjoint(zip(ruled.table.a, ruled.table.who, strict=True))


def test_a_split_plot_from_the_command_line_to_its_analysis(cli):
    formula = ("--formula", "rise ~ `oven temp` * flour")
    factors = ("--factors", "oven temp=150..200", "--factors", "flour=rye,wheat")
    made = cli(
        "design", *factors, *formula, "--runs", 16, "--hard-to-change", "oven temp", "-o", "s.csv"
    )
    assert "16 runs in 4 whole plots" in made.out
    sheet = pd.read_csv("s.csv")
    assert list(sheet) == ["block", "oven temp", "flour", "rise"]
    assert sheet.rise.isna().all()
    sheet.assign(rise=np.random.default_rng(0).normal(size=16)).to_csv("s.csv", index=False)
    assert "Random terms: block (4 levels)" in cli("analyze", "s.csv", *formula, "--maximize").out


@pytest.mark.parametrize(("count", "runs"), [(23, 24), (14, 16)])
def test_a_large_factorial_gets_an_orthogonal_design(cli, count, runs):
    """The smaller can be listed, and keeps the output of a list."""
    pd.DataFrame(MANY).iloc[:, :count].to_csv("levels.csv", index=False)
    flags = ("--formula", "~ .", "--maximize", "--candidates", "factorial", "--criterion", "D")
    found = json.loads(cli("design", "levels.csv", *flags, "--runs", runs, "--json").out)
    assert found["efficiency"] == pytest.approx(1, abs=1e-5)
    assert ("weights" in found) == (count == 14)


@pytest.mark.parametrize("criterion", "DAI")
def test_the_value_is_on_the_scale_of_a_listed_design(cli, criterion):
    pd.DataFrame({"a": list("xyz"), "n": [1, 2, 5]}).to_csv("levels.csv", index=False)
    flags = ("--formula", "~ a + n", "--maximize", "--criterion", criterion, "--json")
    factors = ("--factors", "a=x,y,z", "--factors", "n=1,2,5")
    ours = json.loads(cli("design", *factors, *flags, "--runs", 7, "-o", "runs.csv").out)
    rated = cli("design", "levels.csv", "--candidates", "factorial", *flags, "--score", "runs.csv")
    theirs = json.loads(rated.out)
    assert (ours["lower_bound"], ours["efficiency"]) == pytest.approx(
        (theirs["lower_bound"], theirs["efficiency"]), rel=1e-5
    )


def test_a_table_may_hold_a_range(cli):
    pd.DataFrame({"a": list("xyz"), "t": ["-1..2.5", "", ""]}).to_csv("levels.csv", index=False)
    flags = ("--formula", "~ a + t", "--candidates", "factorial", "--runs", 6, "--json")
    table = json.loads(cli("design", "levels.csv", *flags).out)["table"]
    assert {(own["a"], own["t"]) for own in table} == {(a, t) for a in "xyz" for t in (-1, 2.5)}


@pytest.mark.parametrize(
    ("last_row", "message"), [("z,7", "has the range 1..2 and also"), ("Total,", "totals row")]
)
def test_a_fault_beside_a_range_never_turns_it_into_a_label(cli, last_row, message):
    Path("levels.csv").write_text(f"a,t\nx,1..2\ny,\n{last_row}\n")
    flags = ("--formula", "~ a + t", "--candidates", "factorial", "--runs", 6, "--maximize")
    assert message in cli("design", "levels.csv", *flags).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--factors", "t=0..1"), "give --runs"),
        (("--factors", "t=1..0", "--runs", 4), "empty range"),
        (("--factors", "t=0..", "--runs", 4), "--factors takes a name"),
        (("--factors", "t=1-5", "--runs", 4), "--factors takes a name"),
        (("--factors", "t=1..3,7", "--runs", 4), "--factors takes a name"),
        (("--factors", "t=a,a,b", "--runs", 4), "level 'a' twice"),
        (("--factors", "t=0..1", "--runs", 4, "--caps", "10%"), "--caps has no effect"),
        (("--factors", "t=0..1", "--runs", 4, "--block", "day"), "--block has no effect"),
        (("--hard-to-change", "t", "--runs", 4), "a TABLE of levels or --factors"),
    ],
)
def test_bad_flags(cli, flags, message):
    result = cli("design", "--formula", "~ t", *flags)
    assert result.status == 2
    assert message in result.err
