"""Starts an HTTP server on loopback, and measures its latency under load."""

import asyncio
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

HOST = "127.0.0.1"
STARTUP_POLL_INTERVAL_SECONDS = 0.5
CONTENT_LENGTH_HEADER = re.compile(rb"content-length:\s*(\d+)", re.IGNORECASE)


@contextmanager
def start_server(arguments: Sequence[str], environment: Mapping[str, str]) -> Iterator[int]:
    """Run `python -m ARGUMENTS... --port PORT`, and kill it and its descendants on exit.

    Args:
        arguments: The module and its arguments.
        environment: Variables to add to the environment.

    Yields:
        The port, once the server answers.

    Raises:
        RuntimeError: The server exited before it answered.
    """
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    # MLflow starts its server by name.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = psutil.Popen(
        [sys.executable, "-m", *arguments, "--port", str(port)],
        env={**os.environ, **environment, "PATH": search_path},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not _is_responding(port):
            if process.poll() is not None:
                raise RuntimeError(f"{' '.join(arguments)} exited with {process.returncode}.")
            time.sleep(STARTUP_POLL_INTERVAL_SECONDS)
        yield port
    finally:
        if process.poll() is None:
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


async def measure_latencies(
    port: int, path: str, bodies: Sequence[object], client_count: int, duration_seconds: float
) -> list[float]:
    """Send POST requests from concurrent clients, each on one keep-alive connection.

    The clients use raw sockets, because they share the machine's cores with the server.

    Args:
        port: The server's port.
        path: The endpoint.
        bodies: JSON values, which are sent in rotation.
        client_count: The number of concurrent clients.
        duration_seconds: How long to send requests.

    Returns:
        The seconds that each request took.

    Raises:
        RuntimeError: A response's status was not 200.
    """
    requests = itertools.cycle([_encode_request(path, body) for body in bodies])
    latencies = []
    end_time = time.perf_counter() + duration_seconds

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        while time.perf_counter() < end_time:
            start_time = time.perf_counter()
            writer.write(next(requests))
            await _read_response(reader)
            latencies.append(time.perf_counter() - start_time)
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return latencies


def _is_responding(port: int) -> bool:
    try:
        with closing(HTTPConnection(HOST, port)) as connection:
            connection.request("GET", "/health")
            connection.getresponse()
    except ConnectionError:
        return False
    return True


def _encode_request(path: str, body: object) -> bytes:
    content = json.dumps(body).encode()
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content


async def _read_response(reader: asyncio.StreamReader) -> None:
    head = await reader.readuntil(b"\r\n\r\n")
    content_length = CONTENT_LENGTH_HEADER.search(head)
    if not head.startswith(b"HTTP/1.1 200") or content_length is None:
        raise RuntimeError(f"Expected status 200 and a Content-Length, but received {head!r}.")
    await reader.readexactly(int(content_length[1]))
