"""How much of each estimate's variance comes from each component, and so how well it is known."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from designs import Floats, squared_norms
from linbai.models.clusters import membership
from linbai.models.fit import Fit, factors
from linbai.models.mixed.projection import GroupedRuns, Projection
from linbai.models.mixed.reml import Components
from linbai.models.regression import Regression
from linbai.models.runs import Runs

_ENDLESS = 1e9  # degrees of freedom, for what has no error


@dataclass(frozen=True, eq=False)
class Strata:
    """A point p of the fit has the variance Σ |p·rootₖ|²·ratioₖ, in units of the residual one."""

    components: Components
    roots: list[Floats]
    by_arm: Floats  # a point times this is what each arm's true mean adds to its estimate

    @classmethod
    def of(cls, components: Components, fit: Fit, entries: Regression, runs: Runs) -> Self:
        """For the ``fit`` of these entries under those components."""
        others = GroupedRuns.of(replace(entries, rows=entries.rows[:, :0]), runs, components.names)
        columns = entries.rows @ factors(fit)[0] * others.root[:, None]
        weights = Projection(others, components.ratios[:-1])(columns)
        parts = [*(own.T @ weights for own in others.loadings), weights]
        roots = [np.asarray(np.linalg.qr(own, mode="r")).T for own in parts]
        return cls(components, roots, (membership(runs.indices, others.root).T @ weights).T)

    def shares(self, points: Floats) -> Floats:
        """Over (point, component): what each component's variance is multiplied by."""
        return np.column_stack([squared_norms(points @ root) for root in self.roots])

    def shares_between(self, points: Floats, others: Floats) -> Floats:
        """The same over (point, other, component), for their differences."""
        parts = (
            scipy.spatial.distance.cdist(points @ root, others @ root, "sqeuclidean")
            for root in self.roots
        )
        return np.stack(list(parts), axis=-1)

    def dfs(self, shares: Floats) -> Floats:
        """Satterthwaite's degrees of freedom for estimates with these shares."""
        variances = shares @ self.components.ratios
        errors = np.vecdot(shares @ self.components.covariance, shares)
        has_error = (variances > 1e-20 * variances.max(initial=0)) & (errors > 0)
        return np.where(
            has_error, 2 * variances**2 / np.where(has_error, errors, 1), _ENDLESS
        ).clip(1, _ENDLESS)
