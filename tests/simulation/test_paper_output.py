import json
import re
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from scipy.stats import binomtest

import linbai as lb
from linbai import algorithms as alg

TWO = lb.instances.standard_basis([1, 0])
NAMES = ["[a]_$x$", lb.Math(r"5% of $\rho^*_d$")]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """As they come back from a file."""
    swept = lb.sweep(TWO, dict.fromkeys(NAMES, alg.Static), budgets=[4, 1000], trials=50, rng=0)
    swept.to_netcdf(path := tmp_path_factory.mktemp("results") / "race.nc")
    return xr.load_dataset(path)


def rows_of(table):
    return [
        [cell.strip() for cell in re.split(r"(?<!\\)&", line[:-2])]
        for line in table.splitlines()
        if line.endswith(r"\\")
    ]


def test_a_table_pivots_and_shows_standard_errors(results):
    error = 1 - float(results.correct[0, 0].mean())
    cell = rf"{100 * error:.1f}\% $\pm$ {100 * (error * (1 - error) / 49) ** 0.5:.1f}\%"
    table = lb.summarize(results).to_latex(
        pivot="budget", columns=["error", "mean_samples"], standard_errors=True
    )
    _, head, first, second = rows_of(table)
    assert head == ["algorithm", "4", "1,000", "4", "1,000"]
    assert first == [r"{}[a]\_\$x\$", cell, r"0.0\% $\pm$ 0.0\%", r"4 $\pm$ 0", r"1,000 $\pm$ 0"]
    assert second[0] == r"5\% of $\rho^*_d$"
    assert error > 0


def test_a_rate_has_the_decimals_to_show_one_trial():
    correct = xr.DataArray(
        np.arange(10_000)[None] > 0, {"algorithm": ["a"]}, ("algorithm", "trial")
    )
    names = ("correct", "regret", "samples", "stopped", "settled_at")
    summary = lb.summarize(
        xr.Dataset(dict.fromkeys(names, correct)).astype(float).assign(correct=correct)
    )
    assert rows_of(summary.to_latex(columns="error"))[1] == ["a", r"0.01\%"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pivot": "delta"}, r"\(algorithm, budget\)"),
        ({"columns": ["speed"]}, "no column 'speed'"),
        ({"columns": []}, "empty"),
        ({"columns": "mean_seconds"}, "did not record"),
    ],
)
def test_a_layout_that_cannot_be_had_is_refused(results, options, message):
    with pytest.raises(ValueError, match=message):
        lb.summarize(results).to_latex(**options)


def test_mathematics_needs_its_dollars_in_pairs():
    with pytest.raises(ValueError, match="pairs of dollar signs"):
        lb.Math("costs $5")


def test_a_log_axis_marks_the_limit_where_no_trial_erred(results):
    ax = lb.plots.error_against_budget(results, log=True)
    ax.figure.canvas.draw()
    curve, limits = ax.lines[:2]
    assert (ax.get_yscale(), np.isnan(curve.get_ydata()).tolist()) == ("log", [False, True])
    assert limits.get_ydata() == pytest.approx([binomtest(0, 50).proportion_ci().high])
    legend = [entry.get_text() for entry in ax.get_legend().get_texts()]
    assert legend == [r"[a]_\$x\$", NAMES[1], "no error seen: upper limit"]


@dataclass(frozen=True)
class Counts:
    """Takes as many batches as its δ has decimals."""

    delta: float

    def run(self, problem, context):
        for _ in range(round(-np.log10(self.delta))):
            yield lb.Batch([0, 1], 5)
        context.recommend(0)


def test_a_sweep_over_deltas_records_batches_and_resumes(tmp_path):
    racers = {"class": Counts, "object": Counts(0.5), "function": lambda delta: Counts(delta / 10)}
    options = {
        "deltas": [0.1, 0.001],
        "trials": 3,
        "rng": 0,
        "checkpoint": tmp_path / "saved.jsonl",
    }
    first, again = (lb.sweep(TWO, racers, **options) for _ in range(2))
    assert first.batches.dims == ("algorithm", "delta", "trial")
    assert lb.summarize(first).table.mean_batches.tolist() == [1, 3, 1, 3, 2, 4]
    xr.testing.assert_equal(first, again)
    assert json.loads(first.attrs["settings"])["algorithms"]["function"]["settings"] == {
        "delta": 0.01
    }
    assert lb.plots.samples_against_delta(first).lines[2].get_ydata().tolist() == [40, 20]
    with pytest.raises(ValueError, match="different settings"):
        lb.sweep(TWO, racers, **options | {"deltas": [0.1, 0.01]})


def test_a_batch_that_the_horizon_cuts_off_is_not_counted():
    cut = lb.sweep(TWO, {"a": Counts}, deltas=[1e-4], budgets=[25, 100], trials=1, rng=0)
    assert cut.batches.values.ravel().tolist() == [2, 4]


@pytest.mark.parametrize(
    ("racer", "deltas", "message"),
    [
        (alg.Static, [0.1], "Static has no setting delta"),
        (alg.Static(9), [0.1], "no setting delta"),
        (Counts, [0.1, 0.1], "no two the same"),
        (Counts, [2], "probability"),
        (Counts, 0.1, "must be a list"),
    ],
)
def test_bad_deltas(racer, deltas, message):
    with pytest.raises(ValueError, match=message):
        lb.sweep(TWO, {"a": racer}, deltas=deltas, trials=1)


def test_complexities_across_instances_of_several_sizes():
    family = {
        0.5: lb.instances.standard_basis([0.5, 0]),
        0.01: lb.instances.model_selection(2, 0.01),
    }
    profiles = lb.complexity(family)
    assert profiles.rho_star.dims == ("instance", "d")
    assert profiles.rho_star.sel(instance="0.5").values[1:] == pytest.approx(
        [16, np.nan], nan_ok=True
    )
    assert profiles.best.values.tolist() == ["arm 0", "arm 1"]
    ax = lb.plots.complexity_by_instance(profiles)
    assert (ax.get_xscale(), ax.lines[0].get_xdata().tolist()) == ("log", [0.01, 0.5])
    assert ax.lines[0].get_ydata() == pytest.approx([lb.rho_star(family[0.01]).value, 16], rel=1e-5)
    with pytest.raises(ValueError, match=r"In the instance 0\.5"):
        lb.complexity(family, dims=[3])


def test_a_tables_labels_stay_text_beside_mathematics(study):
    profiles = lb.complexity({"$a$": study, lb.Math("$b$"): TWO})
    ticks = lb.plots.complexity_profile(profiles).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == [r"\$a\$", "$b$"]


def test_the_command_sweeps_deltas_into_a_table_and_a_plot(cli, tmp_path):
    race = ("simulate", "--example", "soare", "-a", "RAGE", "--trials", 3, "--deltas", "0.1,0.01")
    assert cli(*race, "-o", "t.tex", "--pivot", "delta", "--plot", "p.png").status == 0
    assert rows_of((tmp_path / "t.tex").read_text())[1] == ["algorithm", "0.1", "0.01"]
    for flags in (
        ["--pivot", "delta"],
        ["--log"],
        ["--confidence", 0.9],
        ["-o", "u.tex", "--pivot", "budget"],
    ):
        assert cli(*race, *flags).status == 2
