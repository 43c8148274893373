"""The paths of a workspace."""

import fsspec
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.workspace.digests import compute_catalogue_columns_digest
from cobra_jobs.workspace.ledger import Ledger, StageResult
from cobra_jobs.workspace.outputs import CheckOutput
from feature_store.storage.journal import Journal

# Spark and Delta write without fsspec, whose cached listings would become stale.
fsspec.config.conf.setdefault("s3", {})["use_listings_cache"] = False


class Workspace:
    """The tables and directories under one root.

    Args:
        uri: A local directory or an S3 URI.
    """

    def __init__(self, uri: str) -> None:
        self.root = UPath(uri)
        self.stages = self.root / "stages"
        self.checkpoints = self.root / "checkpoints"
        self.leases = self.root / "leases"
        self.plans = self.root / "plans"
        self.mlflow = self.root / "mlflow"
        self.airflow = self.root / "airflow"

        self.tables = self.root / "tables"
        self.embeddings = self.tables / "embeddings"
        self.recommendations = self.tables / "recommendations"
        self.exposures = self.tables / "exposures"
        self.ledger = Ledger(self.root, Journal(self.tables / "ledger"))
        self.promotions = Journal(self.tables / "promotions")
        self.waivers = Journal(self.tables / "waivers")
        self.removals = Journal(self.tables / "removals")
        self.erasures = Journal(self.tables / "erasures")
        self.experiments = Journal(self.tables / "experiments")

    @property
    def is_local(self) -> bool:
        """Whether the workspace is on this machine's file system."""
        return self.root.protocol in ("", "file")


def find_latest_check(config: Config) -> StageResult[CheckOutput] | None:
    """Find the newest clean log and catalogue history that a config can use.

    Args:
        config: The project's config.

    Returns:
        The newest result of `check` with the same catalogue columns, or `None`.
    """
    digest = compute_catalogue_columns_digest(config)
    ledger = Workspace(config.workspace).ledger
    return ledger.find_latest(CheckOutput, lambda output: output.catalogue_columns_digest == digest)
