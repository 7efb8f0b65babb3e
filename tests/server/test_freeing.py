"""However a connection ends, its buffers go with it. The collector comes too seldom for that, so it is off."""

import asyncio
import gc
import os
import socket
import ssl
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvloop

from tests.support.server import write_certificates
from tests.support.strain import ENDLESS_HEADERS, ENDLESS_HELLO, STALLED, Clients, many_tiers, with_terms
from webhook.runtime.listener import Listener, bind
from webhook.runtime.log import Log
from webhook.server.app import webhook_app
from webhook.server.metrics import Metrics
from webhook.server.service import Service
from webhook.server.settings import Settings

ENDINGS = {
    "after its answers": lambda c: c.at_once(2, 2),
    "reset after an answer": lambda c: c.hang_up_when_answered(2),
    "reset part-way": lambda c: c.hang_up(6),
    "stalled, and gives up": lambda c: c.stall(3, 0.3),
    "stalled in a large body, and gives up": lambda c: c.stall(1, 0.3, STALLED[2:]),
    "endless headers": lambda c: c.stall(2, 0.3, ENDLESS_HEADERS),
    "endless handshake": lambda c: c.stall(1, 0.3, [ENDLESS_HELLO], False),
    "pipelining": lambda c: c.pipeline(100_000),
    "large, and no review": lambda c: c.stream(b"x" * 2**20, 2, 2),
    "small, and no review": lambda c: c.stream(b"x", 2, 2),
    "leaves before a slow answer": lambda c: c.abandon(with_terms(512), 6),
}


@pytest.fixture
def without_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def held():
    """The clients run on asyncio's own loop, so these are all the server's."""
    return sum(type(each) is uvloop.loop.SSLProtocol for each in gc.get_objects())


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.usefixtures("without_collector")
def test_a_connection_is_freed_when_it_ends(tmp_path, ending):
    write_certificates(tmp_path)
    (tmp_path / "policy.json").write_text(many_tiers(200))
    settings = Settings(tmp_path / "policy.json", tls_files=(tmp_path / "tls.crt", tmp_path / "tls.key"))

    async def strain(service, listening):
        listener = Listener(webhook_app(service, service.unready), service.tls.context)
        serving = asyncio.ensure_future(listener.serve([listening]))
        while not listener.started:
            await asyncio.sleep(0.01)
        trust = ssl.create_default_context(cafile=tmp_path / "ca.crt")
        address = listening.getsockname()
        clients = Clients(SimpleNamespace(port=address[1], metrics_port=None, trust=lambda: trust))
        before = held()
        with await asyncio.to_thread(trust.wrap_socket, socket.create_connection(address), server_hostname=address[0]):
            assert held() == before + 1
        await asyncio.to_thread(asyncio.run, ENDINGS[ending](clients))
        for _ in range(100):
            if not (left := held() - before):
                break
            await asyncio.sleep(0.1)
        listener.should_exit = True
        await serving
        return left

    with Path(os.devnull).open("wb") as nowhere, bind("127.0.0.1", 0) as listening:
        log = Log(nowhere.fileno(), lambda _: None)
        left = uvloop.run(strain(Service(settings, Metrics(), log), listening))
        log.close()
    assert left == 0
