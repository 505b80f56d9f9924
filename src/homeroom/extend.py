"""All that another package needs to add an expert, a network or a method. docs/extending.md has an example of each."""

from homeroom.campus.table import Table
from homeroom.experts.contract import Expert
from homeroom.experts.detectors import detector
from homeroom.experts.network.architecture import Network, Shape
from homeroom.extensions import register
from homeroom.federation.methods import Method
from homeroom.federation.release import Known, Release, Sharing
from homeroom.federation.solver import Iterate, LocalSteps, Pull
from homeroom.models.encoder import Encoder
from homeroom.models.features import dimensions
from homeroom.models.vectors import Outer
from homeroom.scoring.judges import Room, normal_rows

__all__ = [
    "Encoder",
    "Expert",
    "Iterate",
    "Known",
    "LocalSteps",
    "Method",
    "Network",
    "Outer",
    "Pull",
    "Release",
    "Room",
    "Shape",
    "Sharing",
    "Table",
    "detector",
    "dimensions",
    "normal_rows",
    "register",
]
