"""Every construction of the two source papers, by name. docs/paper.md maps them to the text."""

from riskcert.bands.paper.assembly import Components, PaperBand, paper_band
from riskcert.bands.paper.crossing import CellCrossing, CrossingCertificate, GlobalCrossing
from riskcert.bands.paper.decomposition import Decomposition, Terms
from riskcert.bands.paper.problem import Limits, LocalProblem
from riskcert.bands.paper.relu import ReluNetwork
from riskcert.bands.paper.remainder import RemainderCertificate
from riskcert.bands.paper.scalar import SCALAR_BOUNDS, Batch
from riskcert.bands.paper.taylor import (
    GlobalTaylor,
    ListTaylor,
    PatchTaylor,
    PolarTaylor,
    TaylorCertificate,
    feature_norm,
    polar_entropy,
)
from riskcert.bounds.peeling import FiniteClass, Peeling, RiskBounds, Shells, allocate, peel
from riskcert.bounds.rademacher import rademacher_average, rademacher_ceiling, rademacher_radius
from riskcert.bounds.truncation import Moment, truncated_mean_bounds
from riskcert.decisions.algorithms.proposals import CertifiedRun, certified_sgd, proposal_gate
from riskcert.decisions.algorithms.search import full_ball_step, radius_grid_step, split_gate
from riskcert.regions.covers import Cells, ExactCover, LatticeCover

__all__ = [
    "SCALAR_BOUNDS",
    "Batch",
    "CellCrossing",
    "Cells",
    "CertifiedRun",
    "Components",
    "CrossingCertificate",
    "Decomposition",
    "ExactCover",
    "FiniteClass",
    "GlobalCrossing",
    "GlobalTaylor",
    "LatticeCover",
    "Limits",
    "ListTaylor",
    "LocalProblem",
    "Moment",
    "PaperBand",
    "PatchTaylor",
    "Peeling",
    "PolarTaylor",
    "ReluNetwork",
    "RemainderCertificate",
    "RiskBounds",
    "Shells",
    "TaylorCertificate",
    "Terms",
    "allocate",
    "certified_sgd",
    "feature_norm",
    "full_ball_step",
    "paper_band",
    "peel",
    "polar_entropy",
    "proposal_gate",
    "rademacher_average",
    "rademacher_ceiling",
    "rademacher_radius",
    "radius_grid_step",
    "split_gate",
    "truncated_mean_bounds",
]
