import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import binomtest, norm

import linbai as lb
from linbai import algorithms as alg

TWO = lb.instances.standard_basis([0.3, 0.6])
PAIR = {"static": alg.Static(40), "rage": alg.RAGE(0.1)}


@dataclass(frozen=True)
class Script:
    """Recommends these targets in turn, ten pulls apart."""

    picks: tuple
    eps: float = 0.0

    def run(self, problem, context):
        for pick in self.picks:
            context.recommend(pick)
            yield lb.Batch([0], 10)


def within_sampling_error(results, error_rate):
    return binomtest(int((~results.correct).sum()), results.correct.size, error_rate).pvalue > 1e-3


@pytest.mark.slow
def test_gaussian_errors_match_the_closed_form():
    noisy = lb.Instance(np.eye(2), [0.3, 0.6], noise_sd=2)
    results = lb.simulate(noisy, {"static": alg.Static(200)}, trials=2000, rng=0)
    assert within_sampling_error(results, norm.cdf(-0.3 / (2 * np.sqrt(2 / 100))))


@pytest.mark.slow
@pytest.mark.parametrize(
    "rewards",
    [
        "bernoulli",
        lambda arm, count, rng: rng.random(count) < TWO.means[arm],
        lb.Resampler([[1] * 3 + [0] * 7, [1, 1, 1, 0, 0]]),
    ],
    ids=["bernoulli", "sampler", "resampler"],
)
def test_coin_errors_match_the_closed_form(rewards):
    results = lb.simulate(TWO, {"static": alg.Static(2)}, trials=1500, rng=0, rewards=rewards)
    assert within_sampling_error(results, 0.3 * 0.4 + (0.3 * 0.6 + 0.7 * 0.4) / 2)


def test_a_tables_rows_are_their_own_truth():
    table = pd.DataFrame({"x": [0, 1, 2], "y": [5.0, 1.0, 2.0]})
    study = lb.from_table(table, "y ~ x", goal="min")
    assert lb.simulate(
        study, {"static": alg.Static(10)}, trials=3, rewards="table"
    ).regret.values.tolist() == [[1] * 3]


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
def test_huge_batches_are_drawn_as_sums(rewards):
    results = lb.simulate(TWO, {"static": alg.Static(10**14)}, trials=2, rewards=rewards, rng=0)
    assert (results.correct & (results.samples == 1e14)).all()


def test_settling_and_the_horizon():
    def run(*picks, **options):
        return lb.run(TWO, Script(picks, options.pop("eps", 0)), **options)

    assert run(1, 0, 1, 1).settled_at == 20
    assert np.isnan(run(1, 0).settled_at)
    assert run(1, 0, eps=0.31).settled_at == 0
    cut = run(0, 1, 1, 0, horizon=25)
    assert (cut.samples, cut.stopped, cut.recommended) == (20, False, 1)


@pytest.mark.slow
def test_results_depend_on_the_seed_alone(tmp_path):
    results = lb.simulate(TWO, PAIR, trials=24, rng=7)
    xr.testing.assert_identical(results, lb.simulate(TWO, PAIR, trials=24, rng=7, n_jobs=2))
    alone = lb.simulate(TWO, {"rage": PAIR["rage"]}, trials=24, rng=7)
    xr.testing.assert_equal(alone, results.sel(algorithm=["rage"]))
    assert lb.run(TWO, PAIR["rage"], rng=7, trial=5).samples == alone.samples[0, 5]
    assert not results.equals(lb.simulate(TWO, PAIR, trials=24, rng=8))
    results.to_netcdf(tmp_path / "results.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc"), results)


def test_sweeps_vary_budgets_and_horizons():
    methods = {"class": alg.Static, "object": alg.GSE(5), "anytime": Script((1,) * 99)}
    results = lb.sweep(
        {"two": TWO, "soare": lb.instances.soare(3, 1)}, methods, budgets=[20, 40], trials=2
    )
    assert results.samples.dims == ("instance", "algorithm", "budget", "trial")
    assert (results.samples == results.budget).all()


def test_the_summary_has_exact_intervals_and_keeps_labels_as_text():
    summary = lb.summarize(lb.simulate(TWO, {"=a_b&<i>": alg.Static(10)}, trials=50, rng=0))
    row = summary.table.iloc[0]
    exact = binomtest(round(row.success * 50), 50).proportion_ci()
    assert (row.success_low, row.success_high) == pytest.approx(exact)
    assert pd.read_csv(io.StringIO(summary.to_csv())).algorithm[0] == "'=a_b&<i>"
    assert r"=a\_b\&" in summary.to_latex()
    assert "&lt;i&gt;" in summary._repr_html_()


def test_plots_draw_the_summary_and_keep_labels_as_text():
    results = lb.sweep(TWO, {r"_$\bad$": alg.Static}, budgets=[10, 100], trials=40, rng=0)
    ax = lb.plots.error_against_budget(results)
    ax.figure.canvas.draw()
    assert ax.lines[0].get_ydata() == pytest.approx(1 - results.correct.mean("trial").values[0])
    assert ax.get_legend().get_texts()[0].get_text() == r"_\$\bad\$"
    assert lb.plots.sample_complexity(results, ax=ax) is ax


@pytest.mark.parametrize(
    ("algorithms", "options", "message"),
    [
        ({"a": alg.AdaptiveGEMS(0.1)}, {}, "never stops, so it needs a horizon"),
        ({"a": alg.RAGE}, {}, "object with a run method"),
        ([alg.RAGE(0.1)], {}, "must map labels"),
        ({"a": Script((7,))}, {}, "recommended target"),
        (PAIR, {"rewards": "cauchy"}, "rewards must be"),
        (PAIR, {"rewards": lambda arm, count, rng: [np.nan] * count}, "must be finite"),
        (PAIR, {"rng": -1}, "rng must be"),
    ],
)
def test_bad_input_names_its_cause(algorithms, options, message):
    with pytest.raises(ValueError, match=message):
        lb.simulate(TWO, algorithms, trials=2, **options)


def test_an_undeclared_endless_algorithm_is_stopped(monkeypatch):
    monkeypatch.setattr("linbai.simulation.trial._MOST_UNLIMITED_BATCHES", 50)
    with pytest.raises(ValueError, match="give a horizon"):
        lb.run(TWO, Script((1,) * 99))


def test_a_regret_of_exactly_eps_is_correct():
    assert lb.run(lb.instances.standard_basis([0.8, 0.7]), Script((1,), eps=0.1)).correct


def test_a_question_scores_every_racer_alike(recwarn):
    racers = {"strict": Script((1, 0)), "tolerant": Script((1, 0), eps=0.5)}
    with pytest.warns(
        lb.StudyWarning, match=r"strict by Best\(eps=0.0\); tolerant by Best\(eps=0.5"
    ):
        assert lb.simulate(TWO, racers, trials=1).correct.values.tolist() == [[False], [True]]
    for eps, right in [(0.4, True), (0.1, False)]:
        results = lb.simulate(TWO, racers, trials=2, question=lb.questions.Best(eps))
        assert (results.correct == right).all()
        assert (results.settled_at.notnull() == right).all()
        assert lb.run(TWO, racers["tolerant"], question=lb.questions.Best(eps)).correct == right
    lb.simulate(TWO, PAIR, trials=1)
    assert not recwarn.list


def test_selected_marks_the_picks_in_instances_of_any_size(tmp_path):
    cases = {"two": TWO, "four": lb.instances.soare(3, 0.2)}
    results = lb.sweep(
        cases,
        {"static": alg.Static},
        budgets=[4, 9],
        trials=20,
        rng=0,
        question=lb.questions.Best(),
    )
    assert results.selected.dims == ("instance", "algorithm", "budget", "trial", "target")
    assert (results.selected == (results.recommended == results.target)).all()
    assert lb.summarize(results).table.trials.tolist() == [20] * 4
    assert len(lb.plots.error_against_budget(results.sel(instance="two")).lines) == 1
    results.to_netcdf(tmp_path / "results.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc"), results)


def test_an_answer_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match=r"recommended \(0, 1\), which is no answer to Best"):
        lb.run(TWO, Script(((0, 1),)))


def test_a_trace_counts_an_arm_in_every_block():
    method = lb.algorithms.Static(6, blocks=[[0, 1], [0, 2], [0, 1]])
    result = lb.run(lb.instances.standard_basis([0, 2, 0]), method, rng=0)
    assert result.counts.tolist() == [3, 2, 1]
    assert result.trace.allocation[0] == {0: 3, 1: 2, 2: 1}
