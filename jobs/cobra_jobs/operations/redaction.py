"""Removes erased users from stored text: error messages, reasons, reports and logs.

Only the fields that can quote a user are searched. A short id would also match counts and dates.
"""

import html
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from mlflow.entities import ViewType

from cobra_jobs.config import Config
from cobra_jobs.registry.mlflow_runs import DATA_VERSIONS_FILE
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.outputs import REPORT_FILE
from feature_store.ids import mentions_user

REDACTED = "[erased]"
# The fields, in any format version, that hold a file's error or a person's reason.
MESSAGE_FIELDS = {"error_message", "fault", "accepted", "accepted_days", "why"}
FILE_CHECK_PREFIX = "readable: "  # of a refusal that repeats a file's error
REPORT_MESSAGE = re.compile(
    r'(?<=<li class="warn">).*?(?=</li>)|(?<= was accepted by ).*?(?=</li>)'
)


class Redactor:
    """Replaces each message that mentions one of some users.

    Args:
        ids_by_hash: The users' ids, by their hash.
    """

    def __init__(self, ids_by_hash: dict[str, str]) -> None:
        self._ids_by_hash = ids_by_hash
        self._matched: set[str] = set()

    def redact_workspace(self, config: Config) -> set[str]:
        """Redact the journals, the reports, MLflow's artifacts and Airflow's logs.

        Args:
            config: The project's config. The caller must hold the exclusive lease.

        Returns:
            The hashes of the users whom a stored message mentioned.
        """
        workspace = Workspace(config.workspace)
        journals = [workspace.ledger.journal, workspace.promotions, workspace.waivers]
        for journal in (*journals, workspace.removals):
            journal.rewrite_entries(self._redact_entry)
        artifacts = [
            *workspace.stages.glob(f"evaluate/*/{REPORT_FILE}"),
            *workspace.mlflow.glob(f"artifacts/*/artifacts/{REPORT_FILE}"),
            *workspace.mlflow.glob(f"artifacts/*/artifacts/{DATA_VERSIONS_FILE}"),
        ]
        for path in artifacts:
            text = path.read_text(encoding="utf-8")
            redacted = self._redact_artifact(path.name, text)
            if redacted != text:
                path.write_text(redacted, encoding="utf-8")
        for path in workspace.airflow.glob("**/*.log"):  # a refusal prints sample rows
            self._redact_log(Path(path.path))
        if config.mlflow.tracking_uri:
            self._redact_mlflow_store(MlflowStore(config))
        return self._matched

    def _redact_message(self, message: str) -> str:
        mentioned = {hashed for hashed in self._ids_by_hash if mentions_user(message, {hashed})}
        if not mentioned:
            return message
        self._matched |= mentioned
        return FILE_CHECK_PREFIX + REDACTED if message.startswith(FILE_CHECK_PREFIX) else REDACTED

    def _redact_entry(self, entry: dict[str, Any]) -> dict[str, Any]:
        # The gate's reasons and the warm start's are made of numbers, and never of users' data.
        if entry.get("candidate") or entry.get("stage") in ("start", "train"):
            return entry
        return self._redact_json(entry)

    def _redact_json(self, value: Any, is_message: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                key: self._redact_json(child, is_message or key in MESSAGE_FIELDS)
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._redact_json(child, is_message) for child in value]
        if isinstance(value, str) and (is_message or value.startswith(FILE_CHECK_PREFIX)):
            return self._redact_message(value)
        return value

    def _redact_artifact(self, name: str, text: str) -> str:
        if name == DATA_VERSIONS_FILE:
            return json.dumps(self._redact_json(json.loads(text)), indent=2)

        def redact_match(match: re.Match[str]) -> str:
            is_mentioned = mentions_user(html.unescape(match[0]), self._ids_by_hash)
            return REDACTED if is_mentioned else match[0]

        return REPORT_MESSAGE.sub(redact_match, text)

    def _redact_log(self, path: Path) -> None:
        lines = path.read_text(encoding="utf-8", errors="surrogateescape").splitlines(keepends=True)
        # No encoding changes an id's ASCII words, and finding one is far quicker than hashing.
        longest_words = [
            max(re.findall("[A-Za-z0-9]+", user_id), key=len, default="")
            for user_id in self._ids_by_hash.values()
        ]
        kept_lines = [
            line
            for line in lines
            if not any(word in line for word in longest_words)
            or not mentions_user(line, self._ids_by_hash)
        ]
        if kept_lines != lines:
            path.write_text("".join(kept_lines), encoding="utf-8", errors="surrogateescape")

    def _redact_mlflow_store(self, store: MlflowStore) -> None:
        """A report repeats the messages of its run's `data.json`, which is much smaller."""
        for run in store.search_runs(view_type=ViewType.ALL):
            run_id = run.info.run_id
            stored_names = {artifact.path for artifact in store.client.list_artifacts(run_id)}
            for name in (DATA_VERSIONS_FILE, REPORT_FILE):
                if name not in stored_names:
                    break
                with tempfile.TemporaryDirectory() as directory:
                    path = Path(store.client.download_artifacts(run_id, name, directory))
                    text = path.read_text(encoding="utf-8")
                redacted = self._redact_artifact(name, text)
                if redacted == text:
                    break
                store.client.log_text(run_id, redacted, name)
