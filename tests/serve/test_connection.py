"""Clients that stall, against both servers' real processes on loopback, with the waits shortened."""

import json
import select
import socket
import sys
import time
from contextlib import suppress

import pytest
from serving import write_tasks
from validity_serving import listening, send, small_model

SECONDS = 0.5
HASTY = f"""
from soundproof.cli import app
from soundproof.serve import connection
connection.SEND_SECONDS = connection.READ_SECONDS = {SECONDS}
app()
"""
HEALTH = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture(scope="module", params=["main", "validity"])
def server(request, tmp_path_factory):
    """The port, and the head of a request for a route that reads its body."""
    if request.param == "main":
        tasks = write_tasks(
            tmp_path_factory.mktemp("tasks"), [{"id": "p", "kind": "informal", "problem": "?"}]
        )
        words, path = ["serve", tasks, "--port", "0"], b"/verify"
    else:
        words, path = ["validity", "serve", small_model()], b"/check"
    with listening([sys.executable, "-c", HASTY, *words]) as port:
        yield port, b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n" % path


def until_closed(port, start, drop):
    """All that the server says to a client that sends `start`, and then `drop` again and again."""
    said, deadline = b"", time.monotonic() + 30
    with socket.create_connection(("127.0.0.1", port)) as client, suppress(ConnectionError):
        client.sendall(start)
        while True:
            assert time.monotonic() < deadline, "the connection is still open"
            if not select.select([client], [], [], SECONDS / 10)[0]:
                client.sendall(drop)
            elif piece := client.recv(65536):
                said += piece
            else:
                break
    return said


STALLS = {
    "silent": (b"", b""),
    "half a head": (b"HEAD", b""),
    "trickled head": (b"HEADX-Slow: ", b"a"),
    "half a body": (b"HEADContent-Length: 9000\r\n\r\n{", b""),
    "trickled body": (b"HEADContent-Length: 9000\r\n\r\n{", b" "),
    "trickled chunks": (b"HEADTransfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"),
    "burst, then nothing": (b"HEADContent-Length: 900000\r\n\r\n" + b" " * 800000, b""),
    "blank lines after an answer": (HEALTH, b"\r\n"),
}


@pytest.mark.parametrize("stall", STALLS)
def test_a_stalled_request_gets_408_and_loses_its_connection(server, stall):
    (port, head), (start, drop) = server, STALLS[stall]
    said = until_closed(port, start.replace(b"HEAD", head), drop)
    assert b"HTTP/1.1 408" in said and "stalled" in json.loads(said.rpartition(b"\r\n")[2])["detail"]
    assert send(port, None, "GET", "/health")[0] == 200


def test_the_body_of_a_refused_request_earns_no_time(server):
    start = b"PUT /health HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000000\r\n\r\n"
    said = until_closed(server[0], start, b" " * 4096)
    assert said.startswith(b"HTTP/1.1 4") and said.count(b"HTTP/1.1") == 1


def test_endless_headers_are_refused(server):
    assert b" 408 " not in until_closed(server[0], server[1] + b"X-Long: " + b"a" * 2**21, b"")


def test_a_slow_but_steady_upload_is_answered(server):
    def slowly():
        for _ in range(30):
            yield b" " * 4096
            time.sleep(SECONDS / 10)
        yield b'{"lean": "x", "codes": []}'

    path = server[1].split()[1].decode()
    assert send(server[0], slowly(), "POST", path, **{"Content-Type": "application/json"})[0] == 200


def test_an_idle_connection_outlasts_the_wait_for_a_request(server):
    with socket.create_connection(("127.0.0.1", server[0])) as client:
        for pause in (2 * SECONDS, 0):
            client.sendall(HEALTH)
            time.sleep(pause)
            said = b""
            while not said.endswith(b"}"):
                said += client.recv(65536) or pytest.fail("the connection was closed")
            assert said.startswith(b"HTTP/1.1 200")


def test_a_client_that_never_reads_loses_its_connection(server):
    port, head = server
    name = "x" * 900_000  # Both servers send it back.
    body = json.dumps({"lean": "x", "id": name, "codes": [{"custom_id": name}]}).encode()
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(60)
        client.connect(("127.0.0.1", port))
        with pytest.raises(ConnectionError):
            client.sendall((head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)) * 12)
            for _ in range(600):
                client.sendall(b"\r\n")
                time.sleep(0.1)
    assert send(port, None, "GET", "/health")[0] == 200
