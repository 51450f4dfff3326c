"""The module from which the hdbscan package exports its estimator and its function."""

from ._estimator import HDBSCAN
from ._function import hdbscan

__all__ = ["HDBSCAN", "hdbscan"]
