"""Other questions, a reused pilot, and intervals that hold at every look."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from coverage_cases import is_right
from scipy import stats

import linbai as lb
from linbai import algorithms as alg
from linbai.analysis.verdicts import verdicts
from linbai.inference.anytime import AnytimeIntervals
from linbai.models.linear import LinearEstimates
from linbai.questions import BeatsControl, Best, Threshold, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

TABLE = ("pilot.csv", "--formula", "y ~ variety + dose")


def grow(runs, shift=0.0):
    noise = np.random.default_rng(list(runs.index)).normal(0, 0.5, len(runs))
    effect = runs.variety.map({"Åsa": 0.0, "Bea": 2.0, "Cy": 1.0}).astype(float)
    return 10 + shift + effect + 0.8 * runs.dose + noise


def finish(path, shift=0.0):
    while len(runs := lb.Experiment.open(path).ask()):
        lb.Experiment.open(path).tell(runs.index, grow(runs, shift))
    return lb.Experiment.open(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [("--budget", 150), ("--confidence", 0.95, "--eps", 0.1), ("--plan", "--eps", 0.15)]
)
@pytest.mark.parametrize("reuse", [(), ("--reuse-pilot",)])
@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (("--top", 2), {"Åsa", "Cy"}),
        (("--threshold", 11.7), {"Åsa"}),
        (("--control", "bea"), {"Åsa", "Cy"}),
    ],
)
def test_every_question_runs_live_when_minimising(cli, pilot, method, reuse, question, answer):
    pilot.to_csv("pilot.csv", index=False)
    options = ("--minimize", "--by", "variety", "--seed", 0, "--solver", "newton", *method, *reuse)
    assert cli("start", "trial.jsonl", *TABLE, *options, *question).status == 0
    experiment = finish("trial.jsonl")
    labels = [label.removeprefix("variety=") for label in experiment.problem.labels]
    status = experiment.status()
    assert {labels[at] for at in status.selected} == answer
    assert set(status.confirmed) <= set(status.selected) <= set(status.contenders)
    assert ("below 11.7" in str(status)) == ("--threshold" in question)


@pytest.mark.parametrize("options", [{}, {"block": "rep"}])
def test_a_reused_pilot_is_fitted_with_the_new_runs(tmp_path, pilot, options):
    """With blocks, the new runs are a block of their own, so their shift must not matter."""
    study = lb.from_table(pilot, "y ~ variety + dose", goal="max", **options)
    path = tmp_path / "trial.jsonl"
    lb.Experiment.create(path, study, alg.TrackBudget(3), reuse_pilot=True, rng=0)
    experiment = finish(path, shift=50 * bool(options))
    new = experiment.observations().assign(rep="new")
    assert len(new) == 3
    both = pd.concat([pilot, new[list(pilot)]])
    fit = smf.ols("y ~ variety + dose" + " + rep" * bool(options), both).fit()
    expected = fit.predict(study.settings.astype({"variety": str}).assign(rep="new"))
    assert experiment.analyze().table.estimate.to_numpy() == pytest.approx(expected.to_numpy())
    assert experiment.status().best_outcome == both.y.max()


def test_new_runs_at_another_value_of_a_covariate_do_not_mislead(tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat(list("ABC"), [40, 8, 8])
    x = rng.normal(size=56)
    table = pd.DataFrame(
        {"a": labels, "x": x, "y": (labels == "A") + 3 * x + rng.normal(0, 0.5, 56)}
    )
    study = lb.from_table(table, "y ~ a", goal="max", covariates="x")
    plan = lb.plan(study, eps=0.3, made=True, rng=0, estimates=False)
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", study, plan, reuse_pilot=True)
    runs = experiment.ask()
    experiment.tell(runs.index, (runs.a == "A") + 3 * 5.0)
    assert experiment.status().contenders == (0,)


def test_a_pilot_that_has_settings_which_cannot_be_run_again(tmp_path, pilot):
    some = pilot[pilot.variety != "Åsa"]
    study = lb.from_table(pilot, "y ~ variety + dose", goal="max", candidates=some)
    path = tmp_path / "trial.jsonl"
    method = alg.TrackBudget(8, select_model=True)
    table = lb.Experiment.create(path, study, method, reuse_pilot=True, rng=0).analyze().table
    columns = ["estimate", "standard_error"]
    assert table[columns].to_numpy() == pytest.approx(lb.analyze(study).table[columns].to_numpy())
    assert finish(path).status().leader == "variety=Bea, dose=2.5"


def test_a_decisive_pilot_ends_the_experiment_at_once(tmp_path, pilot):
    study = lb.from_table(
        pilot, "y ~ variety + dose", goal="max", by="variety", noise_sd=0.2, misfit="none"
    )
    method = alg.TrackConfidence(0.05)
    status = lb.Experiment.create(tmp_path / "a.jsonl", study, method, reuse_pilot=True).status()
    assert (status.done, status.results, status.leader) == (True, 0, "variety=Bea")
    assert not lb.Experiment.create(tmp_path / "b.jsonl", study, method).done


@pytest.mark.slow
def test_what_cannot_reuse_a_pilot(tmp_path, study):
    path = tmp_path / "trial.jsonl"
    for subject, method, message in [
        (study, alg.RAGE(0.1), "RAGE cannot reuse a pilot"),
        (study, alg.Static(9, among=[0, 1]), "new runs alone"),
        (study.problem, alg.Static(9), "needs a pilot"),
        (study, lb.plan(study, eps=0.3, screen=True), "its own runs alone"),
    ]:
        with pytest.raises(ValueError, match=message):
            lb.Experiment.create(path, subject, method, reuse_pilot=True)
    with pytest.raises(ValueError, match="reuse_pilot=True"):
        lb.Experiment.create(path, study, lb.plan(study, eps=0.3, made=True))
    assert not path.exists()


def test_a_screened_plan_chooses_by_the_new_runs_alone(cli):
    table = pd.DataFrame({"a": list("ABC") * 50, "y": [0, 9, 9.1] * 50})
    table.to_csv("pilot.csv", index=False)
    options = ("--formula", "y ~ a", "--maximize", "--noise-sd", 1, "--eps", 2)
    assert cli("start", "trial.jsonl", "pilot.csv", *options, "--plan", "--screen").status == 0
    experiment = lb.Experiment.open("trial.jsonl")
    runs = experiment.ask()
    experiment.tell(runs.index, runs.a.map({"B": 9.2, "C": 9.0}))
    status = experiment.status()
    assert (status.leader, status.contenders) == ("a=B", (1, 2))
    assert "cannot estimate" not in status.reason


def test_a_saved_journal_with_a_pilot_opens_and_goes_on(tmp_path):
    shutil.copy(Path(__file__).parent / "reused-pilot.jsonl", tmp_path)
    status = lb.Experiment.open(path := tmp_path / "reused-pilot.jsonl").status()
    assert (status.batches, status.waiting, status.best_outcome) == (1, 0, 9.77)
    assert set(finish(path).status().selected) == {0, 1, 6}


@pytest.mark.slow
def test_the_command_analyses_a_journal(cli, pilot, tmp_path):
    pilot.to_csv("pilot.csv", index=False)
    cli("start", "trial.jsonl", *TABLE, "--minimize", "--budget", 6, "--seed", 0)
    before = cli("analyze", "trial.jsonl", "--report", "before.html")
    assert before.out.startswith("With 95% confidence, 9 of the 9 settings may be the best.")
    assert before.out.endswith("linbai next trial.jsonl\n")
    experiment = finish("trial.jsonl")
    assert experiment.status().best_outcome == experiment.observations().y.min()
    result = json.loads(
        cli("analyze", "trial.jsonl", "--top", 3, "--report", "a.html", "--json").out
    )
    assert result["command"] is None  # more runs would be chosen for the best, not the top 3
    assert experiment.analyze().command.endswith("trial.jsonl --budget 12")
    assert result["contenders"] == experiment.analyze(question=Top(3)).contenders.tolist()
    assert "Residuals" in (tmp_path / "a.html").read_text("utf-8")
    assert "does not apply to a journal" in cli("analyze", "trial.jsonl", "--maximize").err


@dataclass(frozen=True)
class OneAtATime:
    budget: int

    def run(self, problem, context):
        for pull in range(self.budget):
            yield lb.Batch([pull % problem.n_arms], 1)
        context.recommend(0)


def test_batches_of_one_run_still_rule_settings_out(tmp_path):
    path, method = tmp_path / "trial.jsonl", OneAtATime(9)
    experiment = lb.Experiment.create(path, lb.Problem(np.eye(3)), method)
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, 10.0 * (runs.arm == 0))
    assert experiment.analyze().confirmed.tolist() == [0]


@pytest.mark.slow
@pytest.mark.parametrize("question", [Best(), Top(2), Threshold(0), BeatsControl(1)], ids=repr)
def test_coverage_at_every_look_of_a_greedy_design(question):
    """All tied, a noise sd from two degrees of freedom, and runs that chase the leader.

    Intervals that are right for one look fail, even given the true sd.
    """
    rng, truth, trials, wrong, naive = np.random.default_rng(0), -1e-9 * np.arange(3), 30, 0, 0
    for _ in range(trials):
        problem = lb.Problem(np.eye(3), noise_sd=np.sqrt(rng.chisquare(2) / 2), noise_df=2)
        batches, counts, right, plain = [], np.ones(3, dtype=int), True, True
        for look in range(7):
            sums = rng.normal(0, counts**0.5)
            squares = sums**2 / counts + rng.gamma((counts - 1) / 2, 2)
            batches.append(lb.Observation(np.arange(3), counts, sums, squares))
            intervals = AnytimeIntervals(problem, batches, 0.3)
            distances = question.distances(problem.targets, intervals)
            table = verdicts(
                problem, question, LinearEstimates(problem, intervals.fit), distances, 1
            ).table
            right &= is_right(table, question, truth)
            means, errors, _ = lb.fit(lb.Problem(np.eye(3)), batches).estimate(np.eye(3))
            plain &= (np.abs(means) <= stats.norm.isf(0.3 / 6) * errors).all()
            counts = 4**look * (1 + 3 * (np.arange(3) == means.argmax()))
        wrong, naive = wrong + (not right), naive + (not plain)
    assert wrong <= 0.3 * trials < naive


def test_the_width_is_the_normal_mixtures():
    """Two arms with 200 runs each: the difference has a precision of 100, or 1/4 for one run."""
    seen = lb.Observation(np.arange(2), np.array([200, 200]), np.zeros(2))
    high = AnytimeIntervals(lb.Problem(np.eye(2)), [seen], 0.05).listed(np.array([[1.0, -1]]))[1]
    bets = stats.norm(0, 2).ppf((np.arange(400_000) + 0.5) / 400_000)
    assert np.exp(100 * (bets * high[0] - bets**2 / 2)).mean() == pytest.approx(1 / 0.045, rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "misfit", "leans"),
    [("~ a + b", "auto", True), ("~ a + b", "any", False), ("~ a * b", "auto", False)],
)
def test_a_search_says_when_it_leans_on_its_formula(tmp_path, formula, misfit, leans):
    levels, rng = {"a": list("abc"), "b": list("xy")}, np.random.default_rng(0)
    study = lb.from_table(levels, formula, goal="max", noise_sd=1, misfit=misfit)
    method = lb.algorithms.TrackConfidence(0.05, eps=0.5)
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, method, rng=0)
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, rng.normal(4.0 * (runs.a == "a") + 4.0 * (runs.b == "x")))
    assert ("can miss a lone setting" in " ".join(str(experiment.status()).split())) == leans
