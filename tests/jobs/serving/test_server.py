import socket
import threading

import httpx
import pytest
import uvicorn

from cobra_jobs.config import load_config
from cobra_jobs.serving.app import create_app
from cobra_jobs.serving.server import ReadTimeoutProtocol
from support.commands import find_free_port, wait_until

GET = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n"


@pytest.fixture
def port(config_path, monkeypatch):
    monkeypatch.setattr("cobra_jobs.serving.server.REQUEST_TIMEOUT", 0.3)
    port = find_free_port()
    app = create_app(load_config(config_path))
    config = uvicorn.Config(app, port=port, http=ReadTimeoutProtocol, timeout_keep_alive=600)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    wait_until(lambda: server.started)
    yield port
    server.should_exit = True
    thread.join()


@pytest.mark.parametrize(
    ("sent", "response_count"),
    [(b"", 0), (b"\r\n", 0), (GET, 0), (POST + b"{", 0), (GET + b"\r\n" + GET, 1)],
    ids=["nothing", "a blank line", "half the headers", "half the body", "half a second request"],
)
def test_an_incomplete_request_is_disconnected(port, sent, response_count):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(sent)
        received = connection.makefile("rb").read()
    assert received.count(b"HTTP/1.1 ") == response_count


def test_a_connection_is_kept_between_whole_requests(port):
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        first = client.get("/health").extensions["network_stream"]
        threading.Event().wait(0.6)
        response = client.get("/ready")
    assert response.extensions["network_stream"] is first
    assert response.status_code == 503
