"""The one fit, against dense generalised least squares and statsmodels."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import linalg, stats

import linbai as lb
from linbai.models.fit import fit_runs
from linbai.models.runs import Runs
from linbai.models.scatter import scatter_of
from linbai.models.terms import Term
from theory.problem import with_features


@dataclass(frozen=True)
class Shared(Term):
    """Arms whose indices are equal modulo ``period`` share an effect, but arm 0 has none."""

    period: int
    ratio: float

    def loadings(self, runs, features):
        return np.where(runs.indices == 0, -1, runs.indices % self.period)

    def dense(self, arms, features):
        return (arms[:, None] % self.period == np.arange(self.period)) * (arms[:, None] > 0.0)

    def describe(self):
        return "shared effects"


@dataclass(frozen=True)
class Curvature(Term):
    ratio: float

    def loadings(self, runs, features):
        return features[:, :2] ** 2

    def dense(self, arms, features):
        return features[:, :2] ** 2

    def describe(self):
        return "curvature"


def raw_batch(rng, problem, n_blocks):
    """Each run's arm, block and outcome, and the same as an Observation with repeats summed."""
    runs = pd.DataFrame({"arm": rng.integers(problem.n_arms, size=40)})
    runs = runs.assign(block=rng.integers(n_blocks or 1, size=40), y=5 + rng.normal(size=40))
    cells = runs.assign(square=runs.y**2).groupby(["block", "arm"])
    cells = cells.agg(n=("y", "size"), y=("y", "sum"), square=("square", "sum")).reset_index()
    blocks = cells.block.to_numpy() if n_blocks else None
    columns = (cells[name].to_numpy() for name in ("arm", "n", "y", "square"))
    return runs, lb.Observation(*columns, blocks=blocks)


def dense_gls(problem, batches, in_blocks):
    """statsmodels' fit with the whole covariance matrix. Free effects are further columns."""
    covariances, free = [], []
    for runs in batches:
        arms = runs.arm.to_numpy()
        covariance = np.diag(np.broadcast_to(problem.noise_sd, problem.n_arms)[arms] ** 2)
        columns = [pd.get_dummies(runs.block).to_numpy(float) * in_blocks]
        for term in problem.covariance:
            loadings = term.dense(arms, problem.arms[arms])
            if term.ratio == math.inf:
                columns.append(loadings)
            else:
                covariance += (term.ratio * problem.noise_unit) ** 2 * loadings @ loadings.T
        covariances.append(covariance)
        free.append(np.hstack(columns))
    runs = pd.concat(batches)
    columns = np.hstack([problem.arms[runs.arm], linalg.orth(linalg.block_diag(*free))])
    return sm.GLS(runs.y.to_numpy(), columns, sigma=linalg.block_diag(*covariances)).fit()


@pytest.mark.parametrize("n_batches", [1, 3])
@pytest.mark.parametrize("n_blocks", [0, 3])
@pytest.mark.parametrize(
    "terms",
    [
        (),
        (Shared(4, 0.7),),
        (Shared(4, 0.0), Curvature(30.0)),
        (Shared(3, math.inf), Shared(4, 1.5)),
        (Shared(4, 1.5), Curvature(math.inf), Shared(3, math.inf)),
        (Curvature(0.4), Shared(5, 2.0), Shared(2, 0.3)),
    ],
    ids=repr,
)
def test_any_terms_give_dense_generalised_least_squares(terms, n_blocks, n_batches):
    rng = np.random.default_rng(0)
    arms, sds = rng.normal(size=(14, 3)), rng.uniform(0.5, 3, 14)
    problem = lb.Problem(arms, noise_sd=sds, covariance=terms)
    batches, seen = zip(*(raw_batch(rng, problem, n_blocks) for _ in range(n_batches)), strict=True)
    theirs = dense_gls(problem, batches, n_blocks > 0)
    mean, error, _ = lb.fit(problem, seen).estimate(arms)
    assert mean == pytest.approx(arms @ theirs.params[:3])
    assert error**2 == pytest.approx(np.diag(arms @ theirs.normalized_cov_params[:3, :3] @ arms.T))
    assert scatter_of(problem, Runs.of(*seen)) == pytest.approx((theirs.ssr, theirs.df_resid))


@pytest.mark.parametrize("size", [1.0, 1e9])
def test_an_offset_is_taken_exactly_and_adds_no_error(size):
    rng = np.random.default_rng(0)
    arms, offsets, noise = rng.normal(size=(6, 2)), rng.integers(9, size=6) * size, np.arange(6) / 8
    rows, counts = np.column_stack([arms, offsets]), np.arange(1, 7)
    problem = with_features(lb.Problem(arms, noise_sd=2), rows, rows, 2, has_offset=True)
    fit = fit_runs(problem, lb.Observation(np.arange(6), counts, counts * (offsets + noise)))
    theirs = sm.WLS(noise, arms, counts / 4).fit()
    mean, error, _ = fit.estimate(rows)
    assert fit.theta == pytest.approx(theirs.params, rel=1e-12)
    assert mean == pytest.approx(offsets + theirs.fittedvalues, rel=1e-12)
    assert error**2 == pytest.approx(np.diag(arms @ theirs.normalized_cov_params @ arms.T))
    assert np.ravel(fit.estimate([0, 0, 3])) == pytest.approx([3, 0, 1])


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_family_in_blocks_gives_the_glm(family):
    rng = np.random.default_rng(0)
    arms, pulled, blocks = rng.normal(size=(5, 2)), np.tile(np.arange(5), 3), np.arange(15) // 5
    trials = rng.integers(50, 200, 15)
    events = rng.binomial(trials, 0.3)
    problem = lb.Problem(arms, family=family, dispersion=2, sign=-1)
    fit = lb.fit(problem, lb.Observation(pulled, trials, -events, blocks=blocks))
    columns = np.column_stack([arms[pulled], np.eye(3)[blocks]])
    if family == "binomial":
        theirs = sm.GLM(np.c_[events, trials - events], columns, sm.families.Binomial()).fit()
    else:
        theirs = sm.GLM(events, columns, sm.families.Poisson(), exposure=trials).fit()
    mean, error, _ = fit.estimate(np.eye(2))
    assert mean == pytest.approx(theirs.params[:2])
    assert error == pytest.approx(math.sqrt(2) * theirs.bse[:2], rel=1e-5)


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"feed": list("ABCDEF") * 5, "pen": np.arange(30) // 6})
    return table.assign(start=rng.normal(size=30), gain=rng.normal(size=30)).drop([0, 7, 8])


def test_a_table_with_blocks_a_covariate_and_a_term_matches_statsmodels(trial):
    term = Shared(3, 0.8)
    study = lb.from_table(
        trial, "gain ~ feed", goal="min", block="pen", covariates="start", covariance=[term]
    )
    loadings = term.dense(pd.factorize(trial.feed)[0], None) * 1.0
    theirs = smf.gls(
        "gain ~ 0 + feed + C(pen, Sum) + center(start)",
        trial,
        sigma=np.eye(27) + 0.8**2 * loadings @ loadings.T,
    ).fit()
    table = lb.analyze(study).table.sort_values("feed")
    assert (study.problem.noise_sd**2, study.problem.noise_df) == pytest.approx(
        (theirs.scale, theirs.df_resid)
    )
    assert table.estimate.tolist() == pytest.approx(theirs.params[:6].tolist())
    assert table.standard_error.tolist() == pytest.approx(theirs.bse[:6].tolist())


@pytest.mark.slow
@pytest.mark.parametrize(("looks", "block_size"), [(1, None), (1, 4), (2, None)])
def test_a_plan_pays_for_a_term(looks, block_size):
    """The second arm has an effect with sd 0.3 in each batch, which no number of runs removes."""
    plain = lb.Problem(np.eye(2))
    shared = lb.Problem(np.eye(2), covariance=[Shared(2, 0.3)])
    options = {"budget": 40, "looks": looks, "block_size": block_size, "rng": 0}
    independent, found = (lb.plan(problem, **options) for problem in (plain, shared))
    assert found.allocation.tolist() == [20, 20]
    assert (found.eps / independent.eps) ** 2 == pytest.approx(1 + 0.3**2 / looks / (4 / 40))
    if looks == 1:
        assert found.eps == pytest.approx(stats.norm.ppf(0.95) * math.sqrt(4 / 40 + 0.3**2))
