"""COBRA (arXiv 2503.02453) as a library. It needs no Spark, Delta, Airflow or MLflow.

Legend of the tensor and array shapes in this package:

    N  items, of the catalogue or of a batch
    Q  queries: one history each, for which the next items are predicted
    E  pairs of a query and a distinct item of its history
    D  hidden size, which is also the size of an item vector
    F  item factors, from the truncated SVD of the interaction matrix
    H  attention heads
    L  codes in a semantic ID
    P  trend periods
    R  decoder rows, each of which holds one or more history windows
    S  item slots in a decoder row
    T  tokens in a decoder row, or in an item's text
    M  branches of a decoder row: beams in retrieval, targets in training
    B  items retrieved per beam
    C  candidates per query
    K  recommendations per query
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cobra_model.recommender import Recommender
    from cobra_model.training.in_memory import fit

__all__ = ["Recommender", "fit"]

_EXPORTING_MODULES = {
    "Recommender": "cobra_model.recommender",
    "fit": "cobra_model.training.in_memory",
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that importing the settings does not import torch."""
    if name not in _EXPORTING_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTING_MODULES[name]), name)
