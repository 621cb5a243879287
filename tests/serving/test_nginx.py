"""deploy/nginx.conf in a real nginx, in front of replicas that stall or restart."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from benchmarks import servers

pytestmark = pytest.mark.skipif(not servers.program("nginx"), reason="nginx is not installed")


class Answering(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(204)
        self.end_headers()


@contextmanager
def replica(port):
    with HTTPServer((servers.HOST, port), Answering) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield
        finally:
            server.shutdown()


def two_answers(address):
    """Ask twice, so that each replica has its turn."""
    return [httpx.post(f"{address}/recommend", timeout=30, trust_env=False).status_code for _ in range(2)]


def test_a_question_to_a_stalled_replica_goes_to_the_other():
    stalled, well = servers.free_port(), servers.free_port()
    with socket.create_server((servers.HOST, stalled)), replica(well), servers.nginx([stalled, well]) as address:
        assert two_answers(address) == [204, 204]


def test_a_replica_that_has_just_restarted_is_asked_when_the_other_stops():
    one, two = servers.free_port(), servers.free_port()
    with servers.nginx([one, two]) as address:
        with replica(two):
            assert two_answers(address) == [204, 204]
        with replica(one):
            assert two_answers(address) == [204, 204]
