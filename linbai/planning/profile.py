"""The complexities of an instance or a study."""

from collections.abc import Iterable

import xarray as xr

from designs import Design, as_scale, numerics
from linbai.studies.study import Study, posed
from linbai.support.progress import tracked
from theory import Instance, Question, asked, require_instance
from theory.characteristic_time import characteristic_design
from theory.instance import require_linear_means
from theory.problem import checked_dims
from theory.profile import profile


@numerics()
def complexity(
    subject: Instance | Study,
    /,
    *,
    dims: Iterable[int] | None = None,
    eps: float | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    progress: bool = False,
) -> xr.Dataset:
    """Every complexity of an instance, for each nested model.

    Parameters
    ----------
    subject : Instance or Study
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
    instance = (
        subject.require_instance() if isinstance(subject, Study) else require_instance(subject)
    )
    require_linear_means(instance)
    chosen = checked_dims(instance.dims if dims is None else dims, instance.dim)
    eps = as_scale("eps", 0.0 if eps is None else eps, or_zero=True)
    largest_first = tracked(reversed(chosen), "Solving each model", len(chosen), progress)
    dataset = profile(instance, largest_first, eps, solver, tol)
    if isinstance(subject, Study):
        dataset.coords["term"] = ("d", [subject.terms.get(d, "part of a term") for d in chosen])
    return dataset


@numerics()
def characteristic_time(
    instance: Instance | Study,
    question: Question | None = None,
    *,
    solver: str = "auto",
    tol: float = 1e-6,
) -> Design:
    """T*, which sets the samples that any reliable method needs to answer a question.

        min over λ   max over the answer's margins y·θ + c   2σ² ‖y‖²_{A(λ)⁻¹} / (y·θ + c)²

    Under Gaussian noise, a method that errs with probability at most δ for every θ averages at
    least T*·kl(δ, 1 − δ) samples. For the best target, T* is 2ρ*.

    Parameters
    ----------
    instance : Instance or Study
    question : one of `linbai.questions`, optional
        By default, which is best. Its eps must be 0: with several right answers the bound is false.
    solver, tol
        As for `minimax_design`.

    Returns
    -------
    Design
        Its ``value`` is T*, with a certificate, and its ``weights`` attain that.

    Raises
    ------
    TieError
        If a tie gives the question more than one right answer.

    Examples
    --------
    >>> from linbai import instances, questions
    >>> truth = instances.standard_basis([1, 0, 2.5])
    >>> round(characteristic_time(truth, questions.Threshold(2)).value, 4)  # 2·(1 + 1/4 + 4)
    10.5
    """
    question = asked(question)
    if isinstance(instance, Study):
        question, instance = posed(question, instance), instance.require_instance()
    return characteristic_design(require_instance(instance), question, solver, tol)
