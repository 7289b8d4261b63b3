"""Networks from standardised features to outputs, as plain modules."""

from dlmf.models.base import DirectModel, Model, Output
from dlmf.models.blended import BlendedNetwork
from dlmf.models.constant import Constant
from dlmf.models.fusion_network import FusionNetwork
from dlmf.models.ridge import Ridge

__all__ = ["BlendedNetwork", "Constant", "DirectModel", "FusionNetwork", "Model", "Output", "Ridge"]
