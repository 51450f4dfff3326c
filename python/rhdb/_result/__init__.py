"""The results of fits. `Clustering` and `DbscanClusters` are facades over the sibling modules."""

from .branches import Branches, BranchPrediction
from .clustering import Clustering, _unpickle
from .dbscan import DbscanClusters
from .layers import Layers
from .loading import load
from .matching import LabelMatch
from .queries import Prediction, TopMembership

__all__ = [
    "BranchPrediction",
    "Branches",
    "Clustering",
    "DbscanClusters",
    "LabelMatch",
    "Layers",
    "Prediction",
    "TopMembership",
    "_unpickle",
    "load",
]

# Pickles store these names, so they must not depend on the layout inside this package.
_unpickle.__module__ = LabelMatch.__module__ = Prediction.__module__ = TopMembership.__module__ = __name__
Layers.__module__ = Branches.__module__ = BranchPrediction.__module__ = __name__
