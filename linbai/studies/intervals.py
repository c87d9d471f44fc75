"""What a study's own runs show of a question, for an analysis or for screening."""

from dataclasses import replace

from linbai.inference.fixed_design import ONCE, Looking, fixed_distances
from linbai.models import Examination
from linbai.studies.study import Study, assessment_of, model_of_table, runs_of
from theory import Distances, Question

SCREENING_SHARE = 0.5  # the share of δ that screening may spend


def table_distances(
    study: Study, question: Question, delta: float, seed: int, looking: Looking = ONCE
) -> Distances:
    """Under the narrowest model that those runs, and the study's ``misfit``, allow."""
    shown = evidence_of(study) if assessment_of(study).problem.misfit.widens else None
    model = model_of_table(study, evenly=True)
    return fixed_distances(model, runs_of(study), question, delta, seed, shown, looking)


def evidence_of(study: Study) -> Examination:
    """The examination of its runs, with means that weigh any blocks equally."""
    found, nuisance = assessment_of(study).found, model_of_table(study, evenly=True).nuisance
    assert found is not None
    if not found.is_wide or nuisance == found.nuisance:
        return found
    return replace(found, nuisance=nuisance, is_refuted=True)


def after_an_analysis(confidence: float) -> float:
    """The confidence in taking what an analysis confirms, and else running a screened plan.

    Screening's intervals hold the analysis's, so only the new runs add to the risk.
    """
    return round(1 - (2 - SCREENING_SHARE) * (1 - confidence), 12)
