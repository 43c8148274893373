"""A synthetic project on disk: source files, a config and a workspace."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import mlflow
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from deltalake import DeltaTable
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from cobra_jobs.registry.promotion_log import PromotionLog
from cobra_jobs.workspace.layout import Workspace
from support.commands import build_command, find_free_port, run_cli, run_cli_json, wait_until
from support.synthetic_data import format_day, generate_sequences, write_project

DAY_COUNT = 12
USER_COUNT = 300
EMAIL_USER = "someone@shop.example"  # replaces u7, and is also in a rejected row
SCRIPT_TITLE = "<script>document.title='hacked'</script><b>mug</b>"
U0_ITEMS = generate_sequences(1, DAY_COUNT)[0]


class Project:
    """Its config may refer to another project's source files, which it must not modify."""

    def __init__(self, directory):
        self.directory = directory
        self.config = directory / "cobra.yaml"
        self.logs = directory / "logs"
        self.items = directory / "items.csv"
        self.workspace = directory / "workspace"

    @classmethod
    def create(cls, directory, day_count, user_count=USER_COUNT):
        """Write the sources. The files after the first `day_count` wait for `deliver_day`."""
        project = cls(directory)
        write_project(directory, user_count, DAY_COUNT)
        for path in project.logs.iterdir():
            path.write_text(path.read_text().replace("u7,", f"{EMAIL_USER},"))
        with project.get_log(3).open("a") as log:
            log.write(f"\n{EMAIL_USER},00001,not a time")
        with project.items.open("a") as items:
            items.write(f"\nscript,{SCRIPT_TITLE}")
        project.logs.rename(directory / "undelivered")
        project.logs.mkdir()
        for day_index in range(day_count):
            project.deliver_day(day_index)
        return project

    def copy_to(self, directory):
        """Copy the workspace. The sources are shared, so that a rerun reuses every stage."""
        copy = Project(directory)
        shutil.copytree(self.directory, directory, dirs_exist_ok=True)
        # The copy has the same run ids, and MLflow caches each run's artifact path in the process.
        _artifact_repos_cache.clear()
        sources = yaml.safe_load(self.config.read_text())
        copy.update_config("events", path=str(self.directory / sources["events"]["path"]))
        copy.update_config("items", path=str(self.directory / sources["items"]["path"]))
        return copy

    def use_own_sources(self):
        """Switch to this project's copy of the sources, which a test may then modify."""
        self.update_config("events", path="logs/*.csv")
        self.update_config("items", path="items.csv")

    def update_config(self, section, **values):
        config = yaml.safe_load(self.config.read_text())
        config[section] = config.get(section, {}) | values
        self.config.write_text(yaml.safe_dump(config))

    def get_log(self, day_index):
        return self.logs / f"{format_day(day_index)}.csv"

    def deliver_day(self, day_index):
        path = self.get_log(day_index)
        shutil.copy(self.directory / "undelivered" / path.name, path)
        return path

    def run_cli(self, command, *arguments):
        return run_cli(command, self.config, *arguments)

    def run_json(self, command, *arguments):
        return run_cli_json(command, self.config, *arguments)

    def read_summary(self, name):
        """Read the summary that a prebuilt project saved, with its paths in this copy."""
        saved = json.loads((self.directory / f"{name}.json").read_text())
        summary = json.dumps(saved["summary"]).replace(saved["directory"], str(self.directory))
        return json.loads(summary)

    def save_summary(self, name, summary):
        saved = {"directory": str(self.directory), "summary": summary}
        (self.directory / f"{name}.json").write_text(json.dumps(saved))

    def read_promotion_log(self):
        return PromotionLog.from_workspace(Workspace(str(self.workspace)))

    def read_recommendations(self, day_index=None):
        table = pa.table(DeltaTable(self.workspace / "tables/recommendations").scan())
        rows = table.to_pandas().astype({"day": str}).sort_values(["day", "user_id", "rank"])
        if day_index is not None:
            rows = rows[rows.day == format_day(day_index)]
        return rows.reset_index(drop=True)

    def read_published_versions(self):
        rows = self.read_recommendations()
        return dict(zip(rows.day, rows.model_version, strict=True))

    def connect_mlflow(self, uri=None):
        uri = uri or f"sqlite:///{self.workspace}/mlflow/mlflow.db"
        mlflow.set_tracking_uri(uri)
        mlflow.set_registry_uri(uri)
        return mlflow.MlflowClient()

    def get_champion_alias(self):
        return int(self.connect_mlflow().get_model_version_by_alias("shop", "champion").version)

    def find_files_containing(self, text):
        """Search every file of the workspace, decoding Parquet."""
        matches = []
        for path in self.workspace.rglob("*"):
            if path.is_dir():
                continue
            content = path.read_bytes()
            if path.suffix == ".parquet":
                content = str(pq.ParquetFile(path).read().to_pydict()).encode()
            if text.encode() in content:
                matches.append(path.relative_to(self.workspace))
        return matches

    @contextmanager
    def start_server(self, ready_path="/ready"):
        """Run `cobra serve`, and yield a client once `ready_path` succeeds."""
        port = find_free_port()
        with (
            subprocess.Popen(build_command("serve", self.config, "--port", port)) as server,
            httpx.Client(
                base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
            ) as client,
        ):
            try:
                wait_until(lambda: client.get(ready_path).is_success)
                yield client
            finally:
                server.terminate()


def post_recommend(client, **request):
    return client.post("/recommend", json=request).raise_for_status().json()


def get_item_ids(response):
    return [item["item_id"] for item in response["items"]]
