"""Small forms of benchmarks/endurance.py: what must still work under strain, without the stopwatch."""

import asyncio
import contextlib
import gc
import resource
import signal
import socket
import sys

import pytest

from tests.support.pods import admit, pod
from tests.support.processes import eventually
from tests.support.server import Server
from tests.support.strain import (
    ENDLESS_HEADERS,
    ORDINARY,
    STALLED,
    Clients,
    heavy_review,
    request,
    unread_pipe,
    with_terms,
)
from webhook.admission.review import MAX_BYTES
from webhook.runtime.connection import MOST_CONNECTIONS
from webhook.runtime.handshakes import MOST_HANDSHAKES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), tls=True) as running:
        yield running
    assert [line for line in running.log_lines() if line["level"] == "error"] == []


@pytest.fixture
def clients(server):
    return Clients(server)


def exchange(clients, data):
    async def once():
        async with clients.connect() as connection:
            return await clients.call(connection, data)

    return asyncio.run(once())


def test_many_connections_at_once_are_all_answered(clients):
    assert len(asyncio.run(clients.at_once(100, 3))) == 100


def test_pipelined_requests_are_answered_in_order_whichever_way_each_takes(clients):
    chunked = b"POST /mutate HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (
        len(ORDINARY),
        ORDINARY,
    )
    requests = [request(ORDINARY), request(b"x"), request(ORDINARY), chunked, request(ORDINARY)]

    async def pipeline():
        async with clients.connect() as connection:
            answers = [await clients.call(connection, data) for data in [b"".join(requests), b"", b"", b"", b""]]
            return [*answers, await clients.call(connection, request(ORDINARY))]

    answers = asyncio.run(pipeline())
    assert [status for status, _ in answers] == [200, 400, 200, 200, 200, 200]
    assert len({body for status, body in answers if status == 200}) == 1


def test_a_request_that_arrives_in_pieces_or_asks_to_close_is_answered(clients):
    data = request(ORDINARY).replace(b"Host", b"Connection: close\r\nHost")

    async def in_pieces():
        async with clients.connect() as (reader, writer):
            for start in range(0, len(data), 50):
                writer.write(data[start : start + 50])
                await asyncio.sleep(0.001)
            return await reader.read()

    head, _, body = asyncio.run(in_pieces()).partition(b"\r\n\r\n")
    assert (b"connection: close" in head, body) == (True, exchange(clients, request(ORDINARY))[1])


def test_an_http_1_0_client_is_told_that_the_connection_closes(clients):
    async def ask():
        async with clients.connect() as (reader, writer):
            writer.write(request(ORDINARY).replace(b"HTTP/1.1", b"HTTP/1.0\r\nConnection: keep-alive"))
            return await asyncio.wait_for(reader.read(), 60)

    assert b"connection: close" in asyncio.run(ask())


def test_a_request_to_upgrade_is_refused_for_what_it_is(clients):
    status, body = exchange(clients, request(ORDINARY).replace(b"Host", b"Connection: Upgrade\r\nUpgrade: h2c\r\nHost"))
    assert (status, b"HTTP/1.1 only" in body) == (400, True)


def test_a_request_that_is_half_in_when_the_drain_ends_is_answered(tmp_path):
    with (
        Server(tmp_path, "--drain-seconds", 1) as server,
        socket.create_connection(("127.0.0.1", server.port), 30) as client,
    ):
        client.sendall(request(ORDINARY)[:30])
        server.process.terminate()

        def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        eventually(has_stopped_listening)
        client.sendall(request(ORDINARY)[30:])
        assert client.recv(65536).startswith(b"HTTP/1.1 200")


def test_stalled_senders_are_dropped_and_hold_up_no_one(clients):
    _, dropped = asyncio.run(clients.beside(clients.stall(30, 60)))
    assert dropped == 30


def test_at_the_limit_of_connections_the_oldest_unused_one_makes_room(tmp_path):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with Server(tmp_path) as server, contextlib.ExitStack() as stack:
        address = ("127.0.0.1", server.port)
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(MOST_CONNECTIONS)]
        assert server.client.post("/mutate", content=ORDINARY).status_code == 200
        assert idle[0].recv(1) == b""


def test_at_the_limit_of_handshakes_the_oldest_makes_room(server, clients):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with contextlib.ExitStack() as stack:
        silent = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 5)) for _ in range(MOST_HANDSHAKES)
        ]
        assert exchange(clients, request(ORDINARY))[0] == 200
        assert silent[0].recv(1) == b""


def test_connections_with_large_buffers_make_room_for_each_other(tmp_path):
    with Server(tmp_path) as server, contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 5)) for _ in range(200)]
        for connection in held:
            connection.sendall(ENDLESS_HEADERS[1])
        assert server.client.post("/mutate", content=ORDINARY).status_code == 200
        assert held[0].recv(1) == b""


def test_unfinished_bodies_make_room_for_each_other(tmp_path):
    with Server(tmp_path) as server, contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 5)) for _ in range(20)]
        for connection in held:
            connection.sendall(request(b" " * (MAX_BYTES - 1), MAX_BYTES))
        assert held[0].recv(1) == b""
        held[-1].sendall(b" ")
        assert held[-1].recv(65536).startswith(b"HTTP/1.1 400")


def test_too_many_headers_are_refused(clients):
    head = b"POST /mutate HTTP/1.1\r\n" + b"a: b\r\n" * 102
    assert exchange(clients, head)[0] == 400


@pytest.mark.parametrize("on_metrics_port", [False, True])
def test_a_client_that_pipelines_without_end_is_cut_off(clients, on_metrics_port):
    assert asyncio.run(clients.pipeline(10**6, on_metrics_port))


def test_a_large_review_is_answered_while_stalled_ones_are_still_held(server, clients):
    async def both():
        stalled = asyncio.ensure_future(clients.stall(3, 60, STALLED[2:]))
        await asyncio.sleep(0.2)
        return await clients.stream(heavy_review(200_000), 1, 1), stalled.done(), await stalled

    assert asyncio.run(both()) == ([200], False, 3)


def test_a_review_whose_caller_has_left_is_not_decided(tmp_path):
    with Server(tmp_path) as server:
        server.process.send_signal(signal.SIGSTOP)  # So that the callers have left, however fast the machine is.
        try:
            for _ in range(20):
                with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
                    connection.sendall(request(with_terms(200)))
        finally:
            server.process.send_signal(signal.SIGCONT)
        eventually(lambda: (server.metric("poolfit_refused_requests_total", code="408") or 0) >= 15, seconds=20)
        assert server.client.post("/mutate", content=with_terms(200)).status_code == 200
        assert server.metric("poolfit_decisions_total") <= 6


def test_clients_that_hang_up_leave_nothing_behind(server, clients):
    before = server.metric("process_open_fds")
    asyncio.run(clients.beside(clients.hang_up(90)))
    eventually(lambda: server.metric("process_open_fds") <= before)


def test_the_largest_reviews_are_answered_and_ordinary_ones_beside_them(clients):
    _, statuses = asyncio.run(clients.beside(clients.stream(heavy_review(), 4, 1)))
    assert statuses == [200] * 4


def test_a_body_declared_too_large_is_refused_before_it_is_sent(clients):
    status, body = exchange(clients, request(b"", MAX_BYTES + 1))
    assert (status, b"larger than 7 MiB" in body) == (413, True)


def test_a_chunked_body_is_refused_as_it_passes_the_limit(server, clients):
    head = b"POST /mutate HTTP/1.1\r\nHost: poolfit\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert exchange(clients, head + (b"100000\r\n" + b" " * 2**20 + b"\r\n") * 8)[0] == 413  # It never ends.
    assert server.client.post("/mutate", content=iter([b" " * 200_000, ORDINARY])).status_code == 200


def test_headers_without_end_are_cut_off(clients):
    # Just one byte past the limit: were any left unread, the server's close would be a reset, and lose the answer.
    headers = b"POST /mutate HTTP/1.1\r\nX: ".ljust(128 * 1024 + 1, b"x")
    status, body = exchange(clients, headers)
    assert (status, b"headers are too large" in body) == (400, True)


def test_a_log_that_nobody_reads_costs_lines_and_no_calls(tmp_path):
    with unread_pipe(tmp_path / "log") as log, Server(tmp_path, tls=True, log=log) as server:
        asyncio.run(Clients(server).at_once(10, 1300))
        assert server.metric("poolfit_log_dropped_lines_total") > 0
    assert server.process.returncode == 0


def test_different_pods_leave_nothing_behind():
    def blocks_after(numbers):
        for n in numbers:
            labels = {"poolfit.dev/environment": "dev", "poolfit.dev/business-unit": f"unit{n}"}
            admit(pod(f"{n}m", f"{n}Ki", labels=labels), "default", f"namespace-{n}")
        gc.collect()
        return sys.getallocatedblocks()

    full = blocks_after(range(5000))  # By now the bounded caches are full.
    assert blocks_after(range(5000, 8000)) - full < 1000
