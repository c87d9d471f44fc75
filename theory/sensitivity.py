"""What a certificate says of an instance: the rival truths that make it hard, and how ρ* moves."""

from dataclasses import dataclass

import numpy as np

from designs import CertificationError, Design, Floats, Information, Ints, numerics, read_only
from designs.watching import watchable
from theory.characteristic_time import characteristic_design
from theory.complexities import rho_star
from theory.instance import Instance, require_linear_means
from theory.problem import run_scales
from theory.questions import BeatsControl
from theory.questions.base import Question

_NEGLIGIBLE = 3e-6  # of the rival truths' weight in all: what the solver leaves on slack ones
_FINE_TOL = 1e-10  # a gradient has about half the digits of the value


@dataclass(frozen=True, eq=False)
class Alternatives:
    """The hardest rival truths, the heaviest first. At each, the answer is just about to change.

    No arm's runs tell the truth from this mixture of them at more than 1/T* nats a run.

    Attributes
    ----------
    theta : ndarray, shape (m, D)
        A row for each.
    weights : ndarray, shape (m,)
        They sum to 1.
    target : ndarray of int, shape (m,)
        The target that catches up with the answer, or that reaches the level or the control.
    labels : tuple of str
        The comparison that each one brings to a tie.
    design : Design
        That of the characteristic time T*.
    """

    theta: Floats
    weights: Floats
    target: Ints
    labels: tuple[str, ...]
    design: Design


@dataclass(frozen=True, eq=False)
class Gradient:
    """The derivatives of ρ* by each number of an instance, with all the others held.

    Attributes
    ----------
    theta : ndarray, shape (D,), or None
        None for an instance that was built from means.
    arms : ndarray, shape (n_arms, D)
        With the targets held, even where they are the same settings.
    targets : ndarray, shape (n_targets, D)
        Where the targets are the arms, moving a setting changes ρ* by ``arms + targets``.
    target_means : ndarray, shape (n_targets,)
        By each target's mean alone.
    design : Design
        That of ρ*.
    """

    theta: Floats | None
    arms: Floats
    targets: Floats
    target_means: Floats
    design: Design


def hardest_rivals(instance: Instance, question: Question, solver: str, tol: float) -> Alternatives:
    """See `linbai.alternatives`."""
    theta = _linear_theta(instance)
    return _rivals_of(
        characteristic_design(instance, question, solver, tol), instance, theta, question
    )


@watchable
def _rivals_of(
    design: Design, instance: Instance, theta: Floats, question: Question
) -> Alternatives:
    own = design.certificate
    reach = np.einsum("ij,ij->i", own.directions, own.vectors)
    weights = own.weights * reach**2
    order = np.argsort(-weights, kind="stable")
    kept = order[np.cumsum(weights[order[::-1]])[::-1] > _NEGLIGIBLE * weights.sum()]
    # A direction is √2·σ times its comparison over its margin, so this takes that margin to zero.
    shifts = np.sqrt(2) * instance.noise_unit * own.vectors[kept] / reach[kept, None]
    rival = own.targets[kept, 0 if isinstance(question, BeatsControl) else -1]
    shares, labels = weights[kept] / weights[kept].sum(), own.labels
    named = tuple(labels[at] for at in kept)
    return Alternatives(
        read_only(theta - shifts), read_only(shares), read_only(rival), named, design
    )


@numerics()
def rho_star_gradient(instance: Instance, d: int | None = None, eps: float = 0.0) -> Gradient:
    """How ρ*_d(ε) changes with θ, the arms and the targets, by the envelope theorem.

    Where ρ* has a kink, as when the optimal design is singular or a gap equals ``eps``, this is one
    of its slopes there. If the arms are not of full rank, it holds only for moves in their span.

    Parameters
    ----------
    instance : Instance
    d : int, optional
        The leading features to use; by default all.
    eps : float
        Smaller gaps count as this, in the reward's units.

    Returns
    -------
    Gradient

    Examples
    --------
    >>> pair = Instance(np.eye(2), [1, 0])  # ρ* is 4/(θ₁ − θ₂)²
    >>> rho_star_gradient(pair).theta.round(4).tolist()
    [-8.0, 8.0]
    """
    require_linear_means(instance)
    try:
        design = rho_star(instance, d, eps=eps, solver="newton", tol=_FINE_TOL)
    except CertificationError:
        design = rho_star(instance, d, eps=eps)
    return _gradient_of(design, instance, eps)


@watchable
def _gradient_of(design: Design, instance: Instance, eps: float) -> Gradient:
    problem, best = instance.problem, instance.best
    arms, targets = np.zeros(instance.arms.shape), np.zeros(instance.targets.shape)
    means, own = np.zeros(problem.n_targets), design.certificate
    if design.value:
        # With v = A⁻¹y, ρ* is the saddle value of Σ μ·(2y·v − vᵀAv).
        d, rivals = own.vectors.shape[1], own.targets[:, 1]
        reach = np.einsum("ij,ij->i", own.directions, own.vectors)
        scale = design.value / (own.weights @ reach)
        heavy, gaps = (
            2 * scale * own.weights[:, None] * own.vectors,
            np.maximum(instance.gaps[rivals], eps),
        )
        precisions = design.weights * run_scales(problem) ** 2
        arms[:, :d] = -precisions[:, None] * (
            instance.arms[:, :d] @ (scale * own.vectors.T @ heavy)
        )
        targets[rivals, :d] = -heavy * (instance.noise_unit / gaps[:, None])
        means[rivals] = 2 * scale * own.weights * reach / gaps * (instance.gaps[rivals] >= eps)
        targets[best], means[best] = -targets.sum(axis=0), -means.sum()
    theta = None
    if instance.theta is not None:
        theta = read_only(means @ (instance.targets - instance.targets[best]))
        targets += np.outer(means, instance.theta)
    return Gradient(theta, read_only(arms), read_only(targets), read_only(means), design)


def _linear_theta(instance: Instance) -> Floats:
    if require_linear_means(instance).theta is not None:
        return np.asarray(instance.theta)
    if not instance.is_linear(instance.dim):
        raise ValueError("A rival truth is another θ, so the means must be linear in the features.")
    points, means = instance.points()
    return Information.of(points, np.ones(len(points))).coefficients(points, means)
