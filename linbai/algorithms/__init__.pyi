from .base import BudgetTooSmallError as BudgetTooSmallError
from .elimination import opt as opt
from .ours.hierarchical import Hierarchical as Hierarchical
from .ours.static import Static as Static
from .ours.track_budget import TrackBudget as TrackBudget
from .ours.track_confidence import TrackConfidence as TrackConfidence
from .papers.adaptive_gems import (
    AdaptiveGEMS as AdaptiveGEMS,
    RobustGEMS as RobustGEMS,
)
from .papers.gems import GEMSb as GEMSb, GEMSc as GEMSc, GEMSm as GEMSm
from .papers.od_linbai import ODLinBAI as ODLinBAI
from .papers.select_validate import SelectValidate as SelectValidate
from .rivals.bayes_gap import BayesGap as BayesGap
from .rivals.fws import FWS as FWS
from .rivals.greedy_glr import GreedyGLR as GreedyGLR
from .rivals.halving import (
    GSE as GSE,
    LinearExploration as LinearExploration,
    SequentialHalving as SequentialHalving,
)
from .rivals.lazy_track_and_stop import LazyTrackAndStop as LazyTrackAndStop
from .rivals.lin_game import LinGame as LinGame
from .rivals.lin_gap_e import LinGapE as LinGapE
from .rivals.p1_rage import P1RAGE as P1RAGE
from .rivals.peace import Peace as Peace
from .rivals.rage import RAGE as RAGE

__all__: list[str]
