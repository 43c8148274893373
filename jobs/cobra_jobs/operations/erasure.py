"""Removes users from everything that a workspace holds."""

import uuid
from collections.abc import Sequence

import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import DeltaTable
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.operations.redaction import Redactor
from cobra_jobs.operations.retention import delete_orphaned_directories
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.leases import hold_lease
from cobra_jobs.workspace.outputs import PREDICTIONS_FILE
from cobra_jobs.workspace.records import Erasure, get_current_user, list_erasures
from feature_store.ids import hash_id, mentions_user, normalize_id
from feature_store.schemas import SOURCE_ROW, USER
from feature_store.storage.arrow_tables import open_dataset, purge_rows


def erase_users(config: Config, user_ids: Sequence[str]) -> None:
    """Erase users. It is idempotent, and must be repeated if it was interrupted.

    Args:
        config: The project's config.
        user_ids: The ids, as they are in the source files.

    Raises:
        JobError: If the workspace has never held one of the ids. The others are erased.
    """
    ids_by_hash = {hash_id(normalize_id(user_id)): normalize_id(user_id) for user_id in user_ids}
    if "" in ids_by_hash.values():
        raise JobError("--user cannot be empty.")
    workspace = Workspace(config.workspace)
    with hold_lease(workspace, exclusive=True):
        matched = _list_previously_matched(workspace)
        # From this entry on, `ingest` drops the users' rows.
        erasure = Erasure(hashed_ids=list(ids_by_hash), who=get_current_user())
        workspace.erasures.append_once(uuid.uuid4().hex, erasure.model_dump)

        stage_tables = [log.parent for log in workspace.stages.glob("**/_delta_log")]
        for path in (*stage_tables, workspace.recommendations, workspace.exposures):
            matched |= _purge_table(path, ids_by_hash)
        for path in workspace.stages.glob(f"evaluate/*/{PREDICTIONS_FILE}"):
            _purge_file(path, list(ids_by_hash.values()))
        delete_orphaned_directories(workspace, is_exclusive=True)
        matched |= Redactor(ids_by_hash).redact_workspace(config)

        erasure.unmatched_ids = sorted(ids_by_hash.keys() - matched)
        erasure.done = True  # a server reloads its histories when it sees this entry
        workspace.erasures.append_once(uuid.uuid4().hex, erasure.model_dump)
    if erasure.unmatched_ids:
        unmatched = ", ".join(repr(ids_by_hash[hashed]) for hashed in erasure.unmatched_ids)
        raise JobError(
            f"--user: nothing in the workspace matches {unmatched}. Check the spelling and the "
            "letter case. Any other given id was erased, and later rows of all of them are dropped."
        )


def _list_previously_matched(workspace: Workspace) -> set[str]:
    matched: set[str] = set()
    for erasure in list_erasures(workspace):
        matched.update(erasure.hashed_ids)
        matched.difference_update(erasure.unmatched_ids)
    return matched


def _purge_table(path: UPath, ids_by_hash: dict[str, str]) -> set[str]:
    """Delete the users' rows and the rejected rows that mention them. Return the hashes found."""
    if not DeltaTable.is_deltatable(str(path)):
        return set()
    dataset = open_dataset(path)
    if not {USER, SOURCE_ROW} & set(dataset.schema.names):
        return set()
    condition = pc.scalar(False)
    matched: set[str] = set()
    if USER in dataset.schema.names:
        condition = pc.field(USER).isin(list(ids_by_hash.values()))
        found_ids = dataset.to_table([USER], filter=condition)[USER].unique()
        matched.update(hash_id(user_id) for user_id in found_ids.to_pylist())
    if SOURCE_ROW in dataset.schema.names:
        rejected = dataset.to_table([SOURCE_ROW], filter=pc.field(SOURCE_ROW).is_valid())
        texts = rejected[SOURCE_ROW].unique().to_pylist()
        mentions = [text for text in texts if mentions_user(text, ids_by_hash)]
        for hashed_id in ids_by_hash:
            if any(mentions_user(text, {hashed_id}) for text in mentions):
                matched.add(hashed_id)
        if mentions:
            condition |= pc.field(SOURCE_ROW).isin(mentions)
    purge_rows(path, condition)
    return matched


def _purge_file(path: UPath, user_ids: Sequence[str]) -> None:
    dataset = ds.dataset(path.path, filesystem=path.fs)
    is_erased = pc.field(USER).isin(user_ids)
    if not dataset.count_rows(filter=is_erased):
        return
    new_path = path.with_suffix(".new")
    with new_path.open("wb") as file, pq.ParquetWriter(file, dataset.schema) as writer:
        for batch in dataset.to_batches(filter=~is_erased):
            writer.write_batch(batch)
    path.fs.mv(new_path.path, path.path)
