"""Published models to compare with, beside TFN and LMF. See docs/baselines.md."""

from dlmf.models.baselines.almt import ALMT
from dlmf.models.baselines.bc_lstm import BCLSTM
from dlmf.models.baselines.deep_fusion import DeepFusion
from dlmf.models.baselines.marn import MARN
from dlmf.models.baselines.mctn import MCTN
from dlmf.models.baselines.mfn import MFN
from dlmf.models.baselines.misa import MISA
from dlmf.models.baselines.mmim import MMIM
from dlmf.models.baselines.mult import MulT
from dlmf.models.baselines.mv_lstm import MVLSTM
from dlmf.models.baselines.self_mm import SelfMM
from dlmf.models.baselines.svm import SVM

__all__ = [
    "ALMT",
    "BCLSTM",
    "MARN",
    "MCTN",
    "MFN",
    "MISA",
    "MMIM",
    "MVLSTM",
    "SVM",
    "DeepFusion",
    "MulT",
    "SelfMM",
]
