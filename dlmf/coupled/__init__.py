"""Joint CP decompositions with flexible couplings (Cohen, Cabral Farias and Comon, 2016)."""

from dlmf.coupled.api import coupled_cp, tweedie_cp
from dlmf.coupled.bounds import bayesian_bound, cramer_rao_bound
from dlmf.coupled.couplings import Coupling, TweedieCoupling
from dlmf.coupled.decomposition import CPTensor, Decomposition
from dlmf.coupled.maps import dirichlet_map, interpolation_map, overlap_maps
from dlmf.coupled.result import CoupledFit
from dlmf.coupled.selection import Selection, select_by_holdout
from dlmf.coupled.storage import load_fit

__all__ = [
    "CPTensor",
    "CoupledFit",
    "Coupling",
    "Decomposition",
    "Selection",
    "TweedieCoupling",
    "bayesian_bound",
    "coupled_cp",
    "cramer_rao_bound",
    "dirichlet_map",
    "interpolation_map",
    "load_fit",
    "overlap_maps",
    "select_by_holdout",
    "tweedie_cp",
]
