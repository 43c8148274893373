"""Loading a text encoder from a model hub, which is a loopback HTTP server here."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import torch
from huggingface_hub import constants
from transformers import BertConfig, BertModel, BertTokenizer

from cobra_model.errors import ModelError, TransientError
from cobra_model.items.pretrained import load_pretrained

MODEL_NAME = "test/encoder"
COMMIT = "a" * 40
VOCABULARY = {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "[MASK]": 4, "mug": 5}


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.files`, except that a path with `server.failing_path` gets `server.fault`."""

    def do_GET(self):
        fault = self.server.fault if self.server.failing_path in self.path else None
        if fault == "timeout" and self.command == "GET":
            self.server.stopped.wait()
        elif fault == "disconnect":
            self.close_connection = True
        elif isinstance(fault, int):
            self.send_body(fault, b"")
        else:
            self.send_body(200, self.get_body())

    do_HEAD = do_GET

    def get_body(self):
        files = self.server.files
        if "/resolve/" in self.path:
            return files[self.path.rpartition("/")[2]]
        if "/tree/" in self.path:
            entries = [
                {"type": "file", "path": name, "size": len(body), "oid": compute_hash(body)}
                for name, body in files.items()
            ]
            return json.dumps(entries).encode()
        siblings = [{"rfilename": name} for name in files]
        return json.dumps({"id": MODEL_NAME, "sha": COMMIT, "siblings": siblings}).encode()

    def send_body(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 200:
            self.send_header("ETag", compute_hash(body))
            self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def compute_hash(body):
    return hashlib.sha1(body).hexdigest()


def set_endpoint(monkeypatch, port):
    """Do what `HF_ENDPOINT` does, which the library reads only once, on import."""
    endpoint = f"http://127.0.0.1:{port}"
    url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)


def assert_encoder_loads(text_model=MODEL_NAME):
    tokenizer, model = load_pretrained(text_model)
    assert tokenizer("mug")["input_ids"] == [2, 5, 3]
    assert model.config.hidden_size == 8


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoder")
    config = BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
    )
    BertModel(config).save_pretrained(directory)
    BertTokenizer(vocab=VOCABULARY).save_pretrained(directory)
    return directory


@pytest.fixture
def hub(model_directory, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.files = {path.name: path.read_bytes() for path in model_directory.iterdir()}
    server.fault = None
    server.failing_path = ""
    server.stopped = threading.Event()
    set_endpoint(monkeypatch, server.server_port)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    # The library retries with a backoff before it raises.
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.stopped.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("fault", [500, 503, 429, "disconnect"])
@pytest.mark.parametrize("failing_path", ["", "/tree/", "tokenizer.json", "model.safetensors"])
def test_an_outage_at_any_request_is_transient_and_a_retry_succeeds(hub, fault, failing_path):
    hub.fault = fault
    hub.failing_path = failing_path
    with pytest.raises(TransientError, match=r"model\.text_model 'test/encoder'") as raised:
        load_pretrained(MODEL_NAME)
    assert not isinstance(raised.value, ModelError)
    hub.fault = None
    assert_encoder_loads()


@pytest.mark.parametrize("failing_path", ["", "/tree/", "model.safetensors"])
def test_a_timeout_is_transient(hub, monkeypatch, failing_path):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.1)
    hub.fault = "timeout"
    hub.failing_path = failing_path
    with pytest.raises(TransientError):
        load_pretrained(MODEL_NAME)


def test_a_refused_connection_is_transient(hub, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        set_endpoint(monkeypatch, unlistening_socket.getsockname()[1])
        with pytest.raises(TransientError):
            load_pretrained(MODEL_NAME)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_an_unknown_or_forbidden_model_is_a_model_error(hub, status):
    hub.fault = status
    with pytest.raises(ModelError, match=r"'test/encoder'.*model\.text_model"):
        load_pretrained(MODEL_NAME)


def test_a_model_that_is_not_cached_in_offline_mode_is_a_model_error(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"model\.text_model"):
        load_pretrained(MODEL_NAME)


def test_a_cached_model_loads_during_an_outage(hub):
    assert_encoder_loads()
    hub.fault = 503
    assert_encoder_loads()


def test_a_model_without_safetensors_weights_is_downloaded(hub, tmp_path):
    weights = safetensors.torch.load(hub.files.pop("model.safetensors"))
    torch.save(weights, tmp_path / "weights.bin")
    hub.files["pytorch_model.bin"] = (tmp_path / "weights.bin").read_bytes()
    assert_encoder_loads()


def test_a_directory_needs_no_hub(hub, model_directory):
    hub.fault = 503
    assert_encoder_loads(str(model_directory))


@pytest.mark.parametrize("subdirectory", ["", "missing"])
def test_an_empty_or_missing_directory_is_a_model_error(hub, tmp_path, subdirectory):
    with pytest.raises(ModelError, match=r"model\.text_model"):
        load_pretrained(str(tmp_path / subdirectory))
