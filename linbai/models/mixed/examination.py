"""What grouped runs say against their formula and their noise."""

from linbai.models.mixed.model import MixedModel
from linbai.models.runs import Runs
from linbai.models.wider.examination import Examination, before_its_runs
from theory import with_noise


def examined(
    model: MixedModel, runs: Runs, level: float, *, is_refuted: bool
) -> tuple[MixedModel, Examination]:
    """With the model that they leave. Its variances hold no lack of fit that can be told apart."""

    def under(own: MixedModel, is_refuted: bool) -> Examination:
        problem = with_noise(own.problem, before_its_runs(own.problem.noise))
        return Examination(problem, runs, own.nuisance, level, None, is_refuted)

    found = under(model, is_refuted)
    if not (found.is_wide or model.problem.misfit.is_free):
        return model, found
    model = model.without_lack_of_fit(runs)
    return model, under(model, found.refutes_formula)
