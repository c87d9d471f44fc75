"""The complexities of an instance or a study, and the rival truths behind them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from designs import as_scale, numerics
from linbai.studies.study import Study, posed
from linbai.support.checks import checked_confidence
from linbai.support.names import coordinate
from linbai.support.progress import tracked
from linbai.support.seeds import Rng, as_seed
from theory import Instance, Question, asked, require_instance
from theory.characteristic_time import CharacteristicTime, characteristic_design
from theory.gaussian_width import GaussianWidth, estimate_width
from theory.instance import require_linear_means
from theory.problem import checked_dims
from theory.profile import profile
from theory.sensitivity import Alternatives, hardest_rivals

if TYPE_CHECKING:
    import xarray as xr


@numerics()
def complexity(
    subject: Instance | Study | Mapping[Any, Instance | Study],
    /,
    *,
    dims: Iterable[int] | None = None,
    eps: float | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    progress: bool = False,
) -> "xr.Dataset":
    """Every complexity of an instance, for each nested model.

    Parameters
    ----------
    subject : Instance or Study, or a mapping from labels to several
        A mapping adds the dimension ``instance``, with ``dim`` and ``best`` for each. A model that
        an instance lacks is NaN there.
    dims : sequence of int, optional
        The column counts d to cover; by default the problem's own.
    eps : float, optional
        The shortfall that counts as correct, in the reward's units; by default 0.
    progress : bool
        Show a bar on standard error.

    Returns
    -------
    xarray.Dataset
        Over ``d``: ``rho_star``, ``iota_star``, ``rho_star_eps``, ``rho_tilde_eps`` and
        ``misspecification``, each with its certified lower end (``rho_star_lower`` and so on),
        ``gamma`` and ``separates_best``. Scalars: ``h1_lin``, ``h2_lin``, ``h1``, ``h2``,
        ``min_gap``, ``intrinsic_dim`` and ``sufficient_dim``. A tie for best gives inf, and so does
        a dimension that no model attains. Where ``separates_best`` is false, the model cannot tell
        the best from some worse target, and a small ρ* means nothing.

    Examples
    --------
    >>> from linbai import instances
    >>> profile = complexity(instances.model_selection(9, 0.1), dims=[9, 10])
    >>> profile.rho_star.values.round(2).tolist()
    [14.66, 408.04]
    """
    if isinstance(subject, Mapping):
        options: dict[str, Any] = {"eps": eps, "solver": solver, "tol": tol}
        return _across(subject, progress, dims=None if dims is None else list(dims), **options)
    instance = require_linear_means(_instance_of(subject))
    chosen = checked_dims(instance.dims if dims is None else dims, instance.dim)
    eps = as_scale("eps", 0.0 if eps is None else eps, or_zero=True)
    largest_first = tracked(reversed(chosen), "Solving each model", len(chosen), progress)
    dataset = profile(instance, largest_first, eps, solver, tol)
    if isinstance(subject, Study):
        dataset.coords["term"] = ("d", [subject.terms.get(d, "part of a term") for d in chosen])
    return dataset


def _across(
    subjects: Mapping[Any, Instance | Study], progress: bool, **options: Any
) -> "xr.Dataset":
    labels, profiles = coordinate("instance", subjects), []
    for label, subject in tracked(
        subjects.items(), "Solving each instance", len(subjects), progress
    ):
        try:
            own = complexity(_instance_of(subject), **options)
        except ValueError as error:
            error.args = (f"In the instance {label!r}: {error}",)
            raise
        profiles.append(own.assign(dim=_instance_of(subject).dim, best=own.attrs["best"]))
    import xarray as xr

    joined = xr.concat(
        profiles, labels, data_vars="all", join="outer", fill_value={"separates_best": False}
    )
    return joined.drop_attrs(deep=False).assign_attrs(
        {key: own.attrs[key] for key in ("eps", "tol")}
    )


@numerics()
def characteristic_time(
    instance: Instance | Study,
    question: Question | None = None,
    *,
    solver: str = "auto",
    tol: float = 1e-6,
) -> CharacteristicTime:
    """T*, which sets the samples that any reliable method needs to answer a question.

        min over λ   max over the answer's margins y·θ + c   2σ² ‖y‖²_{A(λ)⁻¹} / (y·θ + c)²

    Under Gaussian noise, a method that errs with probability at most δ for every θ averages at
    least T*·kl(δ, 1 − δ) samples. For the best target, T* is 2ρ*.

    With eps > 0, each margin gains eps, and T* is the least over the right answers. It is then only
    a limit: the mean samples over log(1/δ) come to at least T* as δ falls to 0.

    Parameters
    ----------
    instance : Instance or Study
    question : one of `linbai.questions`, optional
        By default, which is best. For the top few, its eps must be 0.
    solver, tol
        As for `minimax_design`.

    Returns
    -------
    Design
        Its ``value`` is T*, with a certificate, and its ``weights`` attain that. Its ``answer`` is
        the right answer that they confirm, and ``is_limit`` says whether eps > 0.

    Raises
    ------
    TieError
        If eps is 0, and a tie gives the question more than one right answer.

    Examples
    --------
    >>> from linbai import instances, questions
    >>> truth = instances.standard_basis([1, 0, 2.5])
    >>> round(characteristic_time(truth, questions.Threshold(2)).value, 4)  # 2·(1 + 1/4 + 4)
    10.5
    """
    return characteristic_design(*_with_question(instance, question), solver, tol)


@numerics()
def alternatives(
    instance: Instance | Study,
    question: Question | None = None,
    *,
    solver: str = "auto",
    tol: float = 1e-6,
) -> Alternatives:
    """The rival truths that are hardest to tell from this one: those that a lower bound would use.

    Each is the nearest θ at which one of the answer's margins is gone. They come from the
    certificate of `characteristic_time`.

    Parameters
    ----------
    instance : Instance or Study
        Its means must be linear. A study's θ is that of its rewards, in which larger is better.
    question : one of `linbai.questions`, optional
        By default, which is best.
    solver, tol
        As for `minimax_design`.

    Returns
    -------
    Alternatives

    Examples
    --------
    >>> from linbai import instances
    >>> rivals = alternatives(instances.standard_basis([1, 0]))
    >>> rivals.theta.round(4).tolist(), rivals.target.tolist()
    ([[0.5, 0.5]], [1])
    """
    return hardest_rivals(*_with_question(instance, question), solver, tol)


@numerics()
def gaussian_width(
    instance: Instance | Study, *, eps: float = 0.0, confidence: float = 0.99, rng: Rng = None
) -> GaussianWidth:
    """γ*, the part of the samples that does not grow with log(1/δ). It is a Monte Carlo estimate.

        min over λ   (E max over z   σ (z* − z)ᵀ A(λ)^(−1/2) η / max(Δ_z, ε))²,   η ~ N(0, I)

    The maximum includes z* itself, as 0. So two arms give ρ*/(2π), and K targets give from that to
    2ρ*·log K. The definition is recalled from Katz-Samuels, Jain, Karnin and Jamieson (2020).

    Parameters
    ----------
    instance : Instance or Study
    eps : float
        Smaller gaps count as this, in the reward's units.
    confidence : float
        Of the interval, which allows both for the draws and for a design short of the best.
    rng : int or Generator, optional
        The seed.

    Returns
    -------
    GaussianWidth

    Examples
    --------
    >>> from linbai import instances
    >>> round(gaussian_width(instances.standard_basis([1, 0]), rng=0).value, 2)  # 4/(2π)
    0.64
    """
    return estimate_width(_instance_of(instance), eps, checked_confidence(confidence), as_seed(rng))


def _instance_of(subject: Instance | Study) -> Instance:
    return subject.require_instance() if isinstance(subject, Study) else require_instance(subject)


def _with_question(
    subject: Instance | Study, question: Question | None
) -> tuple[Instance, Question]:
    own = posed(asked(question), subject) if isinstance(subject, Study) else asked(question)
    return _instance_of(subject), own
