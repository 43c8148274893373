"""Sources on S3, against a loopback server that has the listing API for one bucket."""

import datetime as dt
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import fsspec
import pytest

from feature_store.settings import Source
from feature_store.sources.files import find_files

KEYS = ["logs/2024-03-01.csv", "logs/2024-03-02.csv", "logs/_SUCCESS"]


class BucketHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path.removeprefix("/bucket/") in KEYS else 404)
        self.send_header("Content-Length", "1")
        self.end_headers()

    def do_GET(self):
        [prefix] = parse_qs(urlsplit(self.path).query).get("prefix", [""])
        objects = [
            f"<Contents><Key>{key}</Key><Size>1</Size></Contents>"
            for key in KEYS
            if key.startswith(prefix)
        ]
        body = f"<KeyCount>{len(objects)}</KeyCount>{''.join(objects)}"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<ListBucketResult>{body}</ListBucketResult>".encode())


@pytest.fixture
def bucket_uri(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), BucketHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        endpoint_url = f"http://127.0.0.1:{server.server_port}"
        options = {"endpoint_url": endpoint_url, "key": "test", "secret": "test"}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        yield "s3://bucket"
        server.shutdown()


@pytest.mark.parametrize("pattern", ["logs", "logs/*.csv"])
def test_a_prefix_and_a_glob_are_listed(bucket_uri, pattern):
    files = find_files(Source(path=f"{bucket_uri}/{pattern}"), "events")
    assert [(file.path, file.day) for file in files] == [
        ("s3://bucket/logs/2024-03-01.csv", dt.date(2024, 3, 1)),
        ("s3://bucket/logs/2024-03-02.csv", dt.date(2024, 3, 2)),
    ]
