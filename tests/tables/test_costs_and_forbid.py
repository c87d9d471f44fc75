import itertools
import pickle
import shlex

import numpy as np
import pandas as pd
import pytest

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

MODEL = "y ~ base + solvent + heat"


@pytest.fixture
def table():
    levels = ["P2Et", "MTBD"], ["1,4-dioxane", "THF", "water"], [20, 60]
    rows = pd.DataFrame(list(itertools.product(*levels)) * 2, columns=["base", "solvent", "heat"])
    noise = np.random.default_rng(0).normal(size=24)
    return rows.assign(y=rows.heat / 10 + noise, price=np.tile(np.arange(1.0, 13), 2))


def read(table, formula=MODEL, **options):
    return lb.from_table(table, formula, goal="max", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forbid", "gone"),
    [
        ({"base": "P2Et", "solvent": "THF"}, [3, 4]),
        ({"base": "P2Et", "solvent": ["THF", "water"], "heat": 60}, [4, 6]),
        ([{"solvent": "water"}, "base=MTBD, heat=20.0"], [5, 6, 7, 9, 11, 12]),
        ("solvent=1,4-dioxane, base=P2Et", [1, 2]),
        ("Base == 'p2et' and solvent=THF|water & heat>20", [4, 6]),
        ("solvent=THF,water, heat<=20, base!=MTBD", [3, 5]),
        (lambda s: s.solvent.isin(["THF"]) & (s.heat > 30), [4, 10]),
        (lambda s: s.solvent == "THF" and s.heat > 30, [4, 10]),
        (pd.DataFrame({"base": ["P2Et", None], "solvent": ["THF", "water"]}), [3, 4, 5, 6, 11, 12]),
    ],
)
def test_forbidden_settings_are_neither_arms_nor_targets_but_inform_the_fit(table, forbid, gone):
    study, whole = read(table, forbid=forbid, cost="price"), read(table)
    assert study.costs.tolist() == [price for price in range(1, 13) if price not in gone]
    assert study.problem.labels == tuple(whole.problem.labels[int(c) - 1] for c in study.costs)
    kept = study.costs.astype(int) - 1
    np.testing.assert_allclose(study.instance.target_means, whole.instance.target_means[kept])
    assert study.problem.noise_df == 19


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forbid": "base=P2ET2"}, "no level 'P2ET2'. Did you mean 'P2Et'"),
        ({"forbid": {"solvnt": "THF"}}, "not a factor of the formula. Did you mean 'solvent'"),
        ({"forbid": "base=P2Et, solvnt=THF"}, "Did you mean 'solvent'"),
        ({"forbid": "P2Et"}, "Write factor=level"),
        ({"forbid": "base>2"}, "only between a numeric factor"),
        ({"forbid": [3]}, "Each rule of forbid"),
        ({"forbid": lambda s: s.heat}, "True or False"),
        ({"forbid": ["base=P2Et", "base=MTBD"]}, "rules out all 12 settings"),
        ({"cost": "fee"}, "no column 'fee'"),
        ({"cost": "y"}, "the outcome, so it cannot also be the cost"),
    ],
)
def test_bad_options_name_their_cause(table, options, message):
    with pytest.raises(ValueError, match=message):
        read(table, **options)


def test_an_average_leaves_out_what_is_forbidden(table):
    study = read(table, "y ~ base * solvent", by="base", forbid="base=P2Et, solvent=THF")
    cells = table.groupby(["base", "solvent"]).y.mean().drop(("P2Et", "THF"))
    expected = cells.groupby("base").mean()[study.target_settings.base]
    assert study.instance.target_means == pytest.approx(expected.to_numpy())
    study = read(table, "y ~ base * solvent", forbid="base=P2Et, solvent=THF")
    assert "only 5 of the 6 parameters" in " ".join(str(study).split())


@pytest.mark.parametrize(
    ("rows", "value", "message"),
    [
        ([2], 0, "row 2, column 'price': a cost must be positive"),
        ([2, 14], None, "no value for base=P2Et, solvent=THF, heat=20"),
        ([14], 3.5, "row 14, column 'price': the cost differs within a setting"),
    ],
)
def test_bad_costs_are_refused_unless_their_setting_is_forbidden(table, rows, value, message):
    table.loc[rows, "price"] = value
    with pytest.raises(ValueError, match=message):
        read(table, cost="price")
    assert len(read(table, cost="price", forbid="solvent=THF").costs) == 8


def test_where_costs_come_from(table):
    listed = table.head(3).assign(price=["$7", "", "$9.50"])
    assert read(table, cost="price", candidates=listed).costs.tolist() == [7, 2, 9.5]
    assert read(table, cost="heat", candidates="factorial").costs.tolist() == [20, 60] * 6
    assert read(table, cost=lambda s: s.heat / 20).costs.tolist() == [1, 3] * 6
    kept = read(table, cost=range(1, 13), noise_sd=range(1, 13), forbid="heat=20")
    assert kept.costs.tolist() == kept.problem.noise_sd.tolist() == [2, 4, 6, 8, 10, 12]
    assert read(table).costs is None


def test_a_dot_leaves_out_the_cost_or_says_that_it_took_it(table):
    study = read(table, "y ~ .", cost="price")
    assert list(study.settings) == ["base", "solvent", "heat"]
    assert "the dot leaves out" in " ".join(str(study).split())
    assert any("takes 'price' for a setting" in doubt for doubt in read(table, "y ~ .").warnings)


def test_the_next_command_keeps_the_rules_and_the_costs(table, tmp_path):
    table.to_csv(path := tmp_path / "pilot.csv", index=False)
    study = read(path, cost="price", forbid={"solvent": ["1,4-dioxane", "THF"], "heat": 60})
    words = shlex.split(lb.analyze(study, eps=0.01, rng=0).command)
    again = read(
        path, cost=words[words.index("--cost") + 1], forbid=words[words.index("--forbid") + 1]
    )
    assert again.costs.tolist() == study.costs.tolist() == [1, 3, 5, 6, 7, 9, 11, 12]


def test_a_journal_keeps_the_rules_and_the_costs(table, tmp_path):
    study = pickle.loads(pickle.dumps(read(table, cost="price", forbid=lambda s: s.heat > 30)))
    with pytest.warns(lb.StudyWarning, match="counts runs and not their costs"):
        lb.Experiment.create(path := tmp_path / "a.jsonl", study, lb.algorithms.TrackBudget(40))
    assert set(lb.Experiment.open(path).ask().heat) == {20}
    runs = lb.Experiment.open(path).observations()
    assert runs.cost.tolist() == (2 * runs.arm + 1).tolist()


def test_a_pilot_too_large_to_fit_is_refused_before_its_matrix_is_built():
    table = pd.DataFrame({"a": np.arange(60_000) % 900, "y": 1.0})
    with pytest.raises(ValueError, match=r"60,000 runs and 900 columns.* at most 55,555 rows"):
        read(table, "y ~ C(a)")
