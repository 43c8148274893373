"""Downloads the paper's three data sets: Amazon reviews of 2014, 5-core (McAuley et al. 2015)."""

import gzip
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from enum import StrEnum
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from cobra_jobs.onboarding import CONFIG_FILE_NAME
from feature_store.errors import DataError, SetupError
from feature_store.sources.records import parse_record

PUBLISHER_URL = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
TIMEOUT_SECONDS = 60
ITEMS_FILE_NAME = "items.jsonl"
CONFIG_TEMPLATE = """\
# Amazon reviews of 2014, from Julian McAuley's lab at UC San Diego.
name: {name}
events: {{path: {reviews}, user: reviewerID, item: asin, time: unixReviewTime}}
items: {{path: {items}, id: asin, text: [title, brand, categories, price]}}
split: {{kind: leave_one_out}}
"""


class DataSet(StrEnum):
    """The data sets that can be downloaded."""

    BEAUTY = "beauty"
    SPORTS = "sports"
    TOYS = "toys"


CATEGORY_BY_DATA_SET = {
    DataSet.BEAUTY: "Beauty",
    DataSet.SPORTS: "Sports_and_Outdoors",
    DataSet.TOYS: "Toys_and_Games",
}


def download_data_set(
    name: DataSet, directory: Path, source_url: str, log: Callable[[str], None]
) -> Path:
    """Download a data set, and write its catalogue and config. Existing downloads are reused.

    Args:
        name: The data set.
        directory: Where to write. An existing config in it is kept.
        source_url: `PUBLISHER_URL`, or a mirror of it.
        log: Receives a progress message for each file.

    Returns:
        The path of the config.

    Raises:
        SetupError: A download failed or is incomplete.
        DataError: A file does not hold the records of the data set.
    """
    category = CATEGORY_BY_DATA_SET[name]
    reviews_path = directory / f"reviews_{category}_5.json.gz"
    metadata_path = directory / f"meta_{category}.json.gz"
    directory.mkdir(parents=True, exist_ok=True)
    for path in (reviews_path, metadata_path):
        if not path.exists():
            log(f"Downloading {path.name}")
            _download_file(f"{source_url.rstrip('/')}/{path.name}", path)
    _write_reviewed_items(metadata_path, reviews_path, directory / ITEMS_FILE_NAME)

    config_path = directory / CONFIG_FILE_NAME
    if not config_path.exists():
        config = CONFIG_TEMPLATE.format(name=name, reviews=reviews_path.name, items=ITEMS_FILE_NAME)
        config_path.write_text(config)
    return config_path


def _download_file(url: str, path: Path) -> None:
    partial_path = path.with_name(f".{path.name}")
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response, partial_path.open("wb") as file:
            shutil.copyfileobj(response, file)
        with gzip.open(partial_path) as decompressed:
            decompressed.seek(0, os.SEEK_END)  # decompresses everything, and verifies the checksum
        partial_path.replace(path)
    except (OSError, EOFError, HTTPException, ValueError, zlib.error) as error:
        raise SetupError(f"Cannot download {url}: {error}. Try again, or give --source.") from error
    finally:
        partial_path.unlink(missing_ok=True)


def _write_reviewed_items(metadata_path: Path, reviews_path: Path, items_path: Path) -> None:
    """The paper ranks the items of the 5-core, but the metadata lists the whole category."""
    reviewed_ids = {review["asin"] for review in _read_records(reviews_path)}
    items = [item for item in _read_records(metadata_path) if item["asin"] in reviewed_ids]
    items_path.write_text("".join(f"{json.dumps(item)}\n" for item in items))


def _read_records(path: Path) -> Iterator[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for line_number, line in enumerate(lines, start=1):
            record = parse_record(line)
            if record is None or "asin" not in record:
                raise DataError(
                    f"Line {line_number} of {path} is not a record with an `asin`. Delete the "
                    "file, check --source, and download it again."
                )
            yield record
