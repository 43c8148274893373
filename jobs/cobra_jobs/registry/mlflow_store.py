"""The connection to a project's MLflow store."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import mlflow
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _initialize_tables
from mlflow.store.entities import PagedList
from sqlalchemy import NullPool, create_engine
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.registry import relocation
from cobra_jobs.workspace.layout import Workspace

# Without this tag, the UI opens on its pages for language models.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


class MlflowStore:
    """A client, and the project's experiment. It also sets MLflow's global tracking URI.

    Args:
        config: The project's config.
    """

    def __init__(self, config: Config) -> None:
        self.name = config.name
        self.workspace = Workspace(config.workspace)
        self.uri = config.mlflow.tracking_uri or _open_embedded_store(self.workspace)
        relocation.relocate_embedded_store(self.uri)
        mlflow.set_tracking_uri(self.uri)
        mlflow.set_registry_uri(self.uri)
        self.client = mlflow.MlflowClient()
        self._prepare_experiment()
        self.experiment_id: str = mlflow.set_experiment(self.name).experiment_id

    @property
    def is_server(self) -> bool:
        """Whether the store is reached over HTTP, and manages its own artifacts."""
        return self.uri.startswith(("http", "databricks"))

    def search_runs(
        self, filter_string: str = "", view_type: int = ViewType.ACTIVE_ONLY
    ) -> list[Run]:
        """Search the experiment's runs.

        Args:
            filter_string: A condition in MLflow's search syntax.
            view_type: Whether deleted runs are included.

        Returns:
            The runs, oldest first.
        """
        return list_all_pages(
            lambda page_token: self.client.search_runs(
                [self.experiment_id],
                filter_string,
                view_type,
                order_by=["attributes.start_time ASC"],
                page_token=page_token,
            )
        )

    def _prepare_experiment(self) -> None:
        # A server chooses its own artifact root. A bare database would use the working directory.
        artifact_root = None if self.is_server else relocation.get_artifact_root(self.workspace)
        experiment = self.client.get_experiment_by_name(self.name)
        if not experiment:
            with suppress(MlflowException):  # another run created it first
                self.client.create_experiment(self.name, artifact_root, EXPERIMENT_TAGS)
            return
        old_root = experiment.artifact_location
        is_elsewhere = old_root != artifact_root and old_root.endswith(relocation.ARTIFACTS_SUFFIX)
        # While the old directory exists, it belongs to another workspace that shares the database.
        if artifact_root and is_elsewhere and not UPath(unquote(old_root)).exists():
            relocation.relocate_artifacts(self.uri, old_root, artifact_root)


def list_all_pages[T](fetch_page: Callable[[str | None], PagedList[T]]) -> list[T]:
    """Read every page of an MLflow search.

    Args:
        fetch_page: Returns the page of a token, or the first page for `None`.

    Returns:
        The entries of all pages.
    """
    page = fetch_page(None)
    entries = list(page)
    while page.token:
        page = fetch_page(page.token)
        entries.extend(page)
    return entries


def _open_embedded_store(workspace: Workspace) -> str:
    if not workspace.is_local:
        raise JobError(f"The workspace {workspace.root} is remote, so set mlflow.tracking_uri.")
    database = Path(workspace.mlflow.path, relocation.DATABASE_FILE)
    if not database.exists():
        database.parent.mkdir(parents=True, exist_ok=True)
        # A schema migration that is killed or raced corrupts its file, so it runs on a private one.
        with tempfile.TemporaryDirectory(dir=database.parent) as directory:
            _initialize_tables(create_engine(f"sqlite:///{directory}/new.db", poolclass=NullPool))
            with suppress(FileExistsError):  # another run created it first
                os.link(f"{directory}/new.db", database)
    return relocation.get_embedded_uri(str(workspace.root))
