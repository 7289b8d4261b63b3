"""The four fusions of "Dual Low-Rank Multimodal Fusion" (Jin et al., 2020), as plain modules.

>>> import torch
>>> fuse = DualLMF(dims={"text": 64, "audio": 16}, out_dim=1, rank=4, temporal_rank=4)
>>> fuse({"text": torch.randn(8, 20, 64), "audio": torch.randn(8, 50, 16)}).shape
torch.Size([8, 1, 1])
"""

from dlmf.fusion.base import Fusion
from dlmf.fusion.dual_lmf import DualLMF
from dlmf.fusion.ft_lmf import FTLMF
from dlmf.fusion.lmf import LMF
from dlmf.fusion.tfn import TFN

__all__ = ["FTLMF", "LMF", "TFN", "DualLMF", "Fusion"]
