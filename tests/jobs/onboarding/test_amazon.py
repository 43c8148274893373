import gzip
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from cobra_jobs.config import load_config
from cobra_jobs.onboarding.amazon import DataSet, download_data_set
from feature_store.errors import DataError, SetupError

REVIEWS_FILE = "reviews_Toys_and_Games_5.json.gz"
METADATA_FILE = "meta_Toys_and_Games.json.gz"
REVIEW = {"reviewerID": "A1", "asin": "001", "unixReviewTime": 1393545600}
ITEM = {"asin": "001", "title": "Café", "brand": "", "price": 1.5, "categories": [["B"]]}
METADATA = gzip.compress(f"{ITEM!r}\n{{'asin': 'never reviewed'}}".encode())


@pytest.fixture
def mirror_url(tmp_path):
    """The URL of a local server for the files of `tmp_path`."""
    (tmp_path / REVIEWS_FILE).write_bytes(gzip.compress(json.dumps(REVIEW).encode()))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_truncated_download_is_repeated_and_only_reviewed_items_are_kept(tmp_path, mirror_url):
    directory = tmp_path / "toys"
    (tmp_path / METADATA_FILE).write_bytes(METADATA[:-9])
    with pytest.raises(SetupError, match=r"Cannot download .*meta_Toys"):
        download_data_set(DataSet.TOYS, directory, mirror_url, print)

    (tmp_path / METADATA_FILE).write_bytes(METADATA)
    messages = []
    config = load_config(download_data_set(DataSet.TOYS, directory, mirror_url, messages.append))

    assert messages == [f"Downloading {METADATA_FILE}"]
    assert config.events.path == str(directory / REVIEWS_FILE)
    assert set(config.events.required_columns) == set(REVIEW)
    assert config.items.path == str(directory / "items.jsonl")
    assert set(config.items.required_columns) == set(ITEM)
    assert json.loads((directory / "items.jsonl").read_text()) == ITEM


def test_file_without_records_is_refused(tmp_path, mirror_url):
    (tmp_path / METADATA_FILE).write_bytes(gzip.compress(b"<html>"))
    with pytest.raises(DataError, match=r"Line 1 of .*meta_Toys"):
        download_data_set(DataSet.TOYS, tmp_path / "toys", mirror_url, print)
