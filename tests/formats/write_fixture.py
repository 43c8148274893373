"""Writes `version-N.zip`: a small project with every stored format, and what it answers.

Run it once for each new format version, and never for a released one: the old files are the test.
"""

import datetime as dt
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa

FORMATS_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(FORMATS_DIRECTORY.parent))

from cobra_jobs.registry.experiments import Exposure, log_exposures  # noqa: E402
from cobra_jobs.workspace.layout import Workspace  # noqa: E402
from feature_store.storage.embedding_cache import get_or_compute_embeddings  # noqa: E402
from formats.contents import read_contents  # noqa: E402
from formats.test_formats import LATEST_VERSION  # noqa: E402
from support.project import Project  # noqa: E402
from support.synthetic_data import write_project  # noqa: E402

PROJECT_DIRECTORY = Path("/srv/shop")  # the path is stored, so it must not be anyone's home
OMITTED_FILES = ("**/*.html", "**/.*.crc", "**/mlflow.db", "**/predictions.parquet")


def create_project():
    write_project(PROJECT_DIRECTORY, user_count=150)
    project = Project(PROJECT_DIRECTORY)
    items = pd.read_csv(project.items, dtype=str)
    items["vector"] = np.random.default_rng(0).random((len(items), 4)).round(2).tolist()
    items.to_csv(project.items, index=False)
    project.update_config("items", embedding="vector")
    project.update_config("model", network={"width": 16, "dropout": 0.05})
    project.update_config("recommend", k=5)
    return project


def populate_workspace(project):
    dropped_log = project.logs / "test traffic.csv"
    dropped_log.write_text("user,item,time\ntester,00001,2024-03-02 11:00:00")
    project.run_cli("ingest")
    dropped_log.unlink()
    project.get_log(0).unlink()  # so that the log has a retained file
    project.run_cli("drop", "--file", dropped_log.name, "--why", "test traffic")
    # The low limit gives the snapshot an IVF-PQ index.
    with patch("cobra_model.retrieval.indexing.MAX_EXACT_SEARCH_ITEMS", 100):
        project.run_cli("run")

    workspace = Workspace(str(project.workspace))
    project.run_cli("pin")
    project.run_cli("accept", "--catalogue", "--why", "a sale")
    project.run_cli("experiment", "--start", "varied", "--tau", 0.5)
    log_exposures(workspace, {Exposure("varied", "u0", "control"): dt.datetime.now(dt.UTC)})
    project.run_cli("experiment", "--stop")
    project.run_cli("erase", "--user", "u9")
    texts = pa.array(["mug"])
    get_or_compute_embeddings(workspace.embeddings, "any", texts, lambda _: np.ones((1, 4), "f"))


def archive_project():
    [logged_model] = PROJECT_DIRECTORY.glob("**/MLmodel")  # it records where the code was
    checkout = str(FORMATS_DIRECTORY.parents[1])
    logged_model.write_text(logged_model.read_text().replace(checkout, "/srv/cobra"))
    (PROJECT_DIRECTORY / "contents.json").write_text(json.dumps(read_contents(PROJECT_DIRECTORY)))
    for pattern in OMITTED_FILES:
        for path in list(PROJECT_DIRECTORY.glob(pattern)):
            path.unlink()
    archive = FORMATS_DIRECTORY / f"version-{LATEST_VERSION}"
    shutil.make_archive(str(archive), "zip", PROJECT_DIRECTORY)
    shutil.rmtree(PROJECT_DIRECTORY)


if __name__ == "__main__":
    populate_workspace(create_project())
    archive_project()
