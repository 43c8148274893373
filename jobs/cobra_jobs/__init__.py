"""The pipeline's stages, and the config, registry, server and command line around them."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cobra_model.recommender import Recommender

# These are set before the libraries are imported. Spark's Python workers inherit them.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
# OpenMP's default spin count is 100 times this, which stalls training on a shared core.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def load(model: str | os.PathLike[str]) -> Recommender:
    """Load a recommender from a directory or from MLflow.

    Args:
        model: A directory, or an MLflow URI such as `models:/shop@champion`.

    Returns:
        The recommender.
    """
    from cobra_model.recommender import Recommender

    if not str(model).startswith(("models:", "runs:")):
        return Recommender.load(model)

    import mlflow

    from cobra_jobs.registry.relocation import relocate_embedded_store

    relocate_embedded_store(mlflow.get_tracking_uri())
    return mlflow.pyfunc.load_model(str(model)).unwrap_python_model().recommender
