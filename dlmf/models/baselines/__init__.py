"""The models that the Dual-LMF paper compares with, beside TFN and LMF. See docs/baselines.md."""

from dlmf.models.baselines.bc_lstm import BCLSTM
from dlmf.models.baselines.deep_fusion import DeepFusion
from dlmf.models.baselines.marn import MARN
from dlmf.models.baselines.mctn import MCTN
from dlmf.models.baselines.mv_lstm import MVLSTM
from dlmf.models.baselines.svm import SVM

__all__ = ["BCLSTM", "MARN", "MCTN", "MVLSTM", "SVM", "DeepFusion"]
