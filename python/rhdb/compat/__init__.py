"""A replacement for the hdbscan package: ``import rhdb.compat as hdbscan``.

>>> import rhdb.compat as hdbscan
>>> model = hdbscan.HDBSCAN(min_cluster_size=3, min_samples=2).fit([[0], [1], [2], [3], [20], [21], [22]])
>>> hdbscan.approximate_predict(model, [[21.5], [90]])[0].tolist()
[1, -1]
"""

from . import branches, flat, hdbscan_, prediction, robust_single_linkage_, validity
from .branches import BranchDetector, approximate_predict_branch, detect_branches_in_clusters
from .hdbscan_ import HDBSCAN, hdbscan
from .prediction import (
    all_points_membership_vectors,
    approximate_predict,
    approximate_predict_scores,
    membership_vector,
)
from .robust_single_linkage_ import RobustSingleLinkage, robust_single_linkage
from .validity import validity_index

__all__ = [
    "HDBSCAN",
    "BranchDetector",
    "RobustSingleLinkage",
    "all_points_membership_vectors",
    "approximate_predict",
    "approximate_predict_branch",
    "approximate_predict_scores",
    "branches",
    "detect_branches_in_clusters",
    "flat",
    "hdbscan",
    "hdbscan_",
    "membership_vector",
    "prediction",
    "robust_single_linkage",
    "robust_single_linkage_",
    "validity",
    "validity_index",
]
