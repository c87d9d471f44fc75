"""The algorithms. Each is a frozen dataclass of settings, run by `linbai.simulate` or live."""

from linbai.algorithms.adaptive_gems import AdaptiveGEMS, RobustGEMS
from linbai.algorithms.base import BudgetTooSmallError
from linbai.algorithms.bayes_gap import BayesGap
from linbai.algorithms.elimination import opt
from linbai.algorithms.fws import FWS
from linbai.algorithms.gems import GEMSb, GEMSc, GEMSm
from linbai.algorithms.greedy_glr import GreedyGLR
from linbai.algorithms.halving import GSE, LinearExploration, ODLinBAI, SequentialHalving
from linbai.algorithms.hierarchical import Hierarchical
from linbai.algorithms.lazy_track_and_stop import LazyTrackAndStop
from linbai.algorithms.lin_game import LinGame
from linbai.algorithms.lin_gap_e import LinGapE
from linbai.algorithms.p1_rage import P1RAGE
from linbai.algorithms.peace import Peace
from linbai.algorithms.rage import RAGE
from linbai.algorithms.select_validate import SelectValidate
from linbai.algorithms.static import Static
from linbai.algorithms.track_budget import TrackBudget
from linbai.algorithms.track_confidence import TrackConfidence

__all__ = [
    "FWS",
    "GSE",
    "P1RAGE",
    "RAGE",
    "AdaptiveGEMS",
    "BayesGap",
    "BudgetTooSmallError",
    "GEMSb",
    "GEMSc",
    "GEMSm",
    "GreedyGLR",
    "Hierarchical",
    "LazyTrackAndStop",
    "LinGame",
    "LinGapE",
    "LinearExploration",
    "ODLinBAI",
    "Peace",
    "RobustGEMS",
    "SelectValidate",
    "SequentialHalving",
    "Static",
    "TrackBudget",
    "TrackConfidence",
    "opt",
]
