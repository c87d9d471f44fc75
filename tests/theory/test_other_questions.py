"""The top few, a threshold and a control: their definitions, complexities and algorithms."""

import pickle
from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import linbai as lb
from linbai import algorithms as alg
from linbai.questions import BeatsControl, Best, Threshold, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

EACH = pytest.mark.parametrize(
    "question", [Top(2, 0.5), Threshold(0.2, 0.5), BeatsControl(3, 0.5)], ids=repr
)


def by_definition(question, answer, means):
    if isinstance(question, Top):
        return min(means[list(answer)]) >= np.sort(means)[-question.m] - question.eps
    level = question.level if isinstance(question, Threshold) else means[question.control]
    return all(
        mean >= level - question.eps if at in answer else mean <= level + question.eps
        for at, mean in enumerate(means)
    )


@EACH
def test_the_contract_that_the_proofs_need(question):
    """The loss is the definition's, and few false margins catch every wrong answer."""
    every = [one for size in range(6) for one in combinations(range(5), size)]
    answers, targets = list(filter(question.admits, every)), np.eye(5)
    for means in np.random.default_rng(0).normal(size=(30, 5)):
        assert question.loss(question.answer(means), means) == 0
        worst = set()
        for answer in answers:
            right = by_definition(question, answer, means)
            assert question.accepts(question.loss(answer, means)) == right
            rows, offsets = question.margins(targets, answer)
            if not right:
                values = rows @ means + offsets
                assert values.min() < 0
                worst.add(tuple(rows[values.argmin()]))
        assert len(worst) <= question.ways_to_err(5)


@EACH
def test_questions_are_frozen_hashable_and_pickle(question):
    assert {question: 1}[pickle.loads(pickle.dumps(question))] == 1
    with pytest.raises(AttributeError):
        question.eps = 1


@pytest.mark.parametrize(
    ("given", "index"),
    [("n=0, gen=v1", 0), ("V1,50.0", 1), ("gen=V2, n=0", 2), ("1,2-diol", 3), (" v2 ", 2), (1, 1)],
)
def test_a_control_is_found_however_it_is_typed(given, index):
    labels = ["gen=V1, n=0", "gen=V1, n=50", "gen=V2, n=0", "gen=1,2-diol, n=7"]
    assert BeatsControl(given).posed(lb.Problem(np.eye(4), labels=labels)).position == index


def test_characteristic_times_in_closed_form():
    truth = lb.Instance(np.eye(3), [3, 1, 0], noise_sd=2)
    for question, expected in [
        (None, 2 * lb.rho_star(truth).value),
        (Top(1), 2 * lb.rho_star(truth).value),
        (Top(2), 2 * lb.rho_star(lb.Instance(np.eye(3), [-3, -1, 0], noise_sd=2)).value),
        (Threshold(2), 2 * 4 * (1 + 1 + 1 / 4)),
    ]:
        design = lb.characteristic_time(truth, question)
        assert design.solver.startswith("cvxpy")
        assert design.value == pytest.approx(expected, rel=3e-6)
        assert design.gap <= 1e-6
    # Four rivals at a gap of 1: the control gets √4 times the runs of each.
    star = lb.instances.standard_basis([0, 1, -1, 1, -1])
    design = lb.characteristic_time(star, BeatsControl("arm 0"))
    assert design.value == pytest.approx(2 * (1 + 2) ** 2, rel=3e-6)
    assert design.weights == pytest.approx([1 / 3] + [1 / 6] * 4, abs=1e-3)


@pytest.mark.parametrize("question", [Best(), Top(1), Threshold(0.3), BeatsControl(0)], ids=repr)
def test_the_characteristic_time_needs_one_right_answer(question):
    with pytest.raises(lb.TieError, match="more than one right answer"):
        lb.characteristic_time(lb.instances.standard_basis([0.1 + 0.2, 0.3, 0]), question)


@pytest.mark.slow
@EACH
def test_track_confidence_keeps_its_delta_on_a_least_favourable_truth(question):
    means = {Top: [0.501, 0.501, 0, 0, 0], Threshold: [0.701, -0.301] * 2 + [0.701]}
    truth = lb.instances.standard_basis(
        means.get(type(question), [0.501, -0.501, 0.501, 0, -0.501])
    )
    racers = {"sure": alg.TrackConfidence(0.3, question=question), "rash": alg.Static(20)}
    results = lb.simulate(truth, racers, trials=60, rng=0, question=question, solver="newton")
    sure, rash = (~results.correct).sum("trial").values
    assert sure < stats.binom.isf(0.01, 60, 0.3) < rash  # the rash one stops after its first batch


@pytest.mark.slow
@pytest.mark.parametrize("rewards", ["gaussian", "table"])
@pytest.mark.parametrize(
    ("question", "answer"),
    [(Threshold(11.6), [0, 1, 6]), (BeatsControl("cy, 0.5", 0.1), [0, 1]), (Top(1), [0])],
    ids=repr,
)
def test_a_simulation_follows_the_studys_sign(pilot, tmp_path, rewards, question, answer):
    exact = 10 + pilot.variety.map({"Åsa": 0, "Bea": 2, "Cy": 1}) + [0.4, 1.2, 2.0] * 6
    table = pilot.assign(y=exact + np.where(pilot.rep == "R1", 0.05, -0.05))
    study = lb.from_table(table, "y ~ variety + dose", goal="min")
    racers = {
        "static": alg.Static(300),
        "budget": alg.TrackBudget(300, question=question),
        "confidence": alg.TrackConfidence(0.05, question=question),
    }
    options = {"trials": 2, "rng": 0, "question": question, "rewards": rewards, "solver": "newton"}
    results = lb.simulate(study, racers, checkpoint=tmp_path / "sweep.jsonl", **options)
    assert (results.selected == np.isin(range(9), answer)).all()
    assert results.correct.all()
    resumed = lb.simulate(study, racers, checkpoint=tmp_path / "sweep.jsonl", **options)
    xr.testing.assert_identical(results, resumed)


def test_other_algorithms_refuse_by_name(cli):
    truth = lb.instances.soare(3, 0.5)
    with pytest.raises(ValueError, match=r"ODLinBAI cannot answer Top\(m=2"):
        lb.sweep(truth, {"it": alg.ODLinBAI}, budgets=[20], trials=1, question=Top(2))
    racer = {"it": alg.Static(9, question=BeatsControl(0))}
    with pytest.raises(ValueError, match="Static cannot answer BeatsControl"):
        lb.simulate(truth, racer, trials=1, question=BeatsControl(1))
    with pytest.raises(ValueError, match="GSE cannot answer Threshold"):
        lb.plan(truth, question=Threshold(1, 1), algorithms={"it": alg.GSE(9)})
    result = cli("simulate", "--example", "soare", "-a", "RAGE", "--control", 0)
    assert "RAGE cannot answer BeatsControl" in result.err


def test_too_many_comparisons_are_refused_at_once():
    truth = lb.Instance(np.random.default_rng(0).normal(size=(3000, 2)), [1, 0])
    with pytest.raises(ValueError, match=r"comparisons for Top.*size limit"):
        lb.run(truth, alg.TrackConfidence(0.1, question=Top(1500)))
    assert len(lb.run(truth, alg.Static(9, design="g", question=Top(1500))).selected) == 1500


def test_copies_among_the_top_have_no_characteristic_time():
    with pytest.raises(lb.TieError, match="same features"):
        lb.characteristic_time(lb.Instance([[1, 0], [1, 0], [0, 1]], [1, 0]), Top(2))


def test_a_level_follows_each_study_that_it_is_put_to(pilot, study):
    least = lb.from_table(pilot, study.formula, goal="min")
    posed = lb.analyze(least, question=Threshold(12)).question
    assert lb.analyze(study, question=posed).table.equals(
        lb.analyze(study, question=Threshold(12)).table
    )
