"""The papers' mathematics: problems, instances, complexities, bounds and claims.

It is internal to linbai. The names that all of linbai's layers share are imported from here.
"""

from theory.characteristic_time import check_margins
from theory.features import standard_features
from theory.instance import Instance, require_instance
from theory.problem import (
    Problem,
    assumed_noise,
    is_saturated,
    run_scales,
    split_offset,
    with_noise,
)
from theory.questions import BeatsControl, Best, Top
from theory.questions.base import Answer, Question
from theory.questions.best import asked
from theory.questions.distances import Distances, Leads, Shortlist
from theory.questions.options import check_rate_units
