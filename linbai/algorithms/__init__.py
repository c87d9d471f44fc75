"""The algorithms. Each is a frozen dataclass of settings, run by `linbai.simulate` or live."""

from linbai.algorithms.base import BudgetTooSmallError
from linbai.algorithms.elimination import opt
from linbai.algorithms.ours.hierarchical import Hierarchical
from linbai.algorithms.ours.static import Static
from linbai.algorithms.ours.track_budget import TrackBudget
from linbai.algorithms.ours.track_confidence import TrackConfidence
from linbai.algorithms.papers.adaptive_gems import AdaptiveGEMS, RobustGEMS
from linbai.algorithms.papers.gems import GEMSb, GEMSc, GEMSm
from linbai.algorithms.papers.od_linbai import ODLinBAI
from linbai.algorithms.papers.select_validate import SelectValidate
from linbai.algorithms.rivals.bayes_gap import BayesGap
from linbai.algorithms.rivals.fws import FWS
from linbai.algorithms.rivals.greedy_glr import GreedyGLR
from linbai.algorithms.rivals.halving import GSE, LinearExploration, SequentialHalving
from linbai.algorithms.rivals.lazy_track_and_stop import LazyTrackAndStop
from linbai.algorithms.rivals.lin_game import LinGame
from linbai.algorithms.rivals.lin_gap_e import LinGapE
from linbai.algorithms.rivals.p1_rage import P1RAGE
from linbai.algorithms.rivals.peace import Peace
from linbai.algorithms.rivals.rage import RAGE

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
