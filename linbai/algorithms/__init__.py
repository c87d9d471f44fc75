"""The algorithms. Each is a frozen dataclass of settings, run by `linbai.simulate` or live."""

from linbai.algorithms.base import BudgetTooSmallError as BudgetTooSmallError
from linbai.algorithms.elimination import opt as opt
from linbai.algorithms.ours.hierarchical import Hierarchical as Hierarchical
from linbai.algorithms.ours.static import Static as Static
from linbai.algorithms.ours.track_budget import TrackBudget as TrackBudget
from linbai.algorithms.ours.track_confidence import TrackConfidence as TrackConfidence
from linbai.algorithms.papers.adaptive_gems import (
    AdaptiveGEMS as AdaptiveGEMS,
    RobustGEMS as RobustGEMS,
)
from linbai.algorithms.papers.gems import GEMSb as GEMSb, GEMSc as GEMSc, GEMSm as GEMSm
from linbai.algorithms.papers.od_linbai import ODLinBAI as ODLinBAI
from linbai.algorithms.papers.select_validate import SelectValidate as SelectValidate
from linbai.algorithms.rivals.bayes_gap import BayesGap as BayesGap
from linbai.algorithms.rivals.fws import FWS as FWS
from linbai.algorithms.rivals.greedy_glr import GreedyGLR as GreedyGLR
from linbai.algorithms.rivals.halving import (
    GSE as GSE,
    LinearExploration as LinearExploration,
    SequentialHalving as SequentialHalving,
)
from linbai.algorithms.rivals.lazy_track_and_stop import LazyTrackAndStop as LazyTrackAndStop
from linbai.algorithms.rivals.lin_game import LinGame as LinGame
from linbai.algorithms.rivals.lin_gap_e import LinGapE as LinGapE
from linbai.algorithms.rivals.p1_rage import P1RAGE as P1RAGE
from linbai.algorithms.rivals.peace import Peace as Peace
from linbai.algorithms.rivals.rage import RAGE as RAGE

__all__ = sorted(name for name, member in vars().items() if callable(member))
