"""Updates the absolute artifact paths in an MLflow database after its workspace has moved."""

from pathlib import Path

import sqlalchemy as sa

from cobra_jobs.workspace.layout import Workspace

DATABASE_FILE = "mlflow.db"
ARTIFACTS_SUFFIX = "/mlflow/artifacts"
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
)


def get_embedded_uri(workspace_uri: str) -> str:
    """Return the tracking URI of a workspace's own MLflow database.

    Args:
        workspace_uri: The workspace's root.

    Returns:
        The URI, whether or not the database exists.
    """
    return f"sqlite:///{Workspace(workspace_uri).mlflow / DATABASE_FILE}"


def get_artifact_root(workspace: Workspace) -> str:
    """Return where a store with no server keeps its artifacts.

    Args:
        workspace: The workspace.

    Returns:
        A URI.
    """
    return (workspace.mlflow / "artifacts").as_uri()


def relocate_artifacts(database_uri: str, old_root: str, new_root: str) -> None:
    """Replace the prefix of every artifact path, in one transaction. MLflow has no API for it.

    Args:
        database_uri: The SQLAlchemy URI of the MLflow store.
        old_root: The artifact root that the database has.
        new_root: The artifact root that holds the files now.
    """
    with sa.create_engine(database_uri, poolclass=sa.NullPool).begin() as connection:
        for table_name, column_name in PATH_COLUMNS:
            column = sa.column(column_name, sa.String)
            statement = (
                sa.update(sa.table(table_name, column))
                .where(column.startswith(old_root, autoescape=True))
                .values({column_name: sa.func.replace(column, old_root, new_root)})
            )
            connection.execute(statement)


def relocate_embedded_store(tracking_uri: str) -> None:
    """Point a workspace's own MLflow database at the artifacts beside it.

    Args:
        tracking_uri: Any MLflow URI. Nothing is done unless it names a workspace's database.
    """
    database = Path(tracking_uri.removeprefix("sqlite:///")).resolve()
    workspace = Workspace(str(database.parent.parent))
    is_embedded = str(database) == str(workspace.mlflow / DATABASE_FILE)
    if not (is_embedded and database.exists() and workspace.tables.exists()):
        return
    with sa.create_engine(tracking_uri, poolclass=sa.NullPool).connect() as connection:
        roots = set(connection.scalars(sa.text("SELECT artifact_location FROM experiments")))
    new_root = get_artifact_root(workspace)
    for old_root in roots - {new_root}:
        if old_root.endswith(ARTIFACTS_SUFFIX):
            relocate_artifacts(tracking_uri, old_root, new_root)
