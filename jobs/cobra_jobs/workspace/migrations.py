"""Converts entries of earlier workspace formats as they are read. Stored rows never change."""

from typing import Any

type Json = dict[str, Any]

# Version 1's name of each output field, where it differs.
RENAMED_FIELDS = {
    "check": {
        "settings": "settings_digest",
        "catalogue_columns": "catalogue_columns_digest",
        "catalogue": "catalogue_directory",
        "rows": "row_counts",
        "digests": "day_digests",
        "parts": "day_directories",
        "refused": "refused_days",
        "accepted": "accepted_days",
        "own": "custom_failures",
    },
    "start": {
        "why": "reason",
        "parent": "parent_version",
        "folder": "parent_directory",
        "retrained": "last_full_retrain_date",
    },
    "train": {"days": "day_digests", "catalogue": "split_directory", "curve": "loss_curve"},
    "index": {"cases": "split_key"},
    "publish": {"users": "user_count", "data": "data_directory"},
}


def migrate_ledger_entry(entry: Json) -> Json:
    """Convert a ledger entry to the current format.

    Args:
        entry: An entry of any format version.

    Returns:
        The entry, with `directory` and `output`.
    """
    if entry["format_version"] > 1:
        return entry
    return entry | {
        "directory": entry["folder"] or "",
        "output": _migrate_output(entry["stage"], entry["facts"]),
        "seconds": entry.get("seconds", 0),
    }


def _migrate_output(stage: str, facts: Json) -> Json:
    new_names = RENAMED_FIELDS.get(stage, {})
    output = {new_names.get(name, name): value for name, value in facts.items()}
    match stage:
        case "ingest":
            return _migrate_ingest_output(facts)
        case "check":
            output["catalogue_snapshots"] = [
                _migrate_catalogue(snapshot) for snapshot in facts["catalogues"]
            ]
        case "train":
            output["warm_start"] = _migrate_output("start", facts["start"])
        case "publish" if facts["model_version"] is None:
            return {"publication": None}
        case "publish":
            output["recommender_directory"] = facts["recommender"].removesuffix("/serve")
            return {"publication": output}
    return output


def _migrate_ingest_output(facts: Json) -> Json:
    """Version 1 has no statistics by day. The next ingest computes them from the raw tables."""
    files = [
        {
            "path": path,
            "fingerprint": file["fingerprint"],
            "size": facts["bytes"] // len(facts["files"]),
            "named_day": file["day"],
            "error_message": file["fault"],
            "table": f"{file['part']}/events" if file["part"] else None,
            "table_key": path,
        }
        for path, file in facts["files"].items()
    ]
    return {
        "source_digest": facts["sources"],
        "reader_digest": facts["settings"],
        "files": files,
        "files_read": facts["files_read"],
        "catalogue": _migrate_catalogue(facts["catalogue"]),
    }


def _migrate_catalogue(summary: Json) -> Json:
    return {"item_count" if name == "items" else name: value for name, value in summary.items()}


def migrate_promotion_entries(entries: list[Json]) -> list[Json]:
    """Give every model of the promotion log a version number of its own.

    Format version 1 used MLflow's numbers, which restart in a new store. A model that reused a
    number gets the next free one, and later entries that name the number refer to that model.

    Args:
        entries: The log, oldest first.

    Returns:
        The log, with unique version numbers.
    """
    new_numbers: dict[int | None, int] = {}
    used_numbers: set[int] = set()
    migrated = []
    for entry in entries:
        if entry["format_version"] > 1:
            migrated.append(entry)
            continue
        number = entry["version"]
        model = entry["candidate"]
        if model:
            model = model | {name: new_numbers.get(model[name]) for name in ("parent", "rival")}
            new_numbers[number] = max(used_numbers) + 1 if number in used_numbers else number
            used_numbers.add(new_numbers[number])
            model["version"] = new_numbers[number]
        migrated.append(entry | {"version": new_numbers[number], "candidate": model})
    return migrated
