"""A TCP relay on loopback: what kube-proxy is to a Service, and a network that can be cut or made to go dead."""

import contextlib
import select
import socket
import threading

from tests.support.processes import free_port


class Relay:
    """Each new connection goes to the port that `pick` returns, and stays there, as through a Service."""

    def __init__(self, pick):
        self.port = free_port()
        self._pick = pick
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=128)
        self._open = True
        self._generation = 0
        self._cuts = 0
        self._refusing = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def go_dead(self):
        """The connections that exist carry nothing more, and neither end is told."""
        self._generation += 1

    @contextlib.contextmanager
    def cut(self):
        """Closes the connections that exist, and closes each new one at once until the block ends."""
        self._refusing, self._cuts = True, self._cuts + 1
        try:
            yield
        finally:
            self._refusing = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(client, self._generation), daemon=True).start()

    def _carry(self, client, generation):
        cuts = self._cuts
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._pick())) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._open and not self._refusing and cuts == self._cuts:
                for end in select.select(list(other), [], [], 0.05)[0]:
                    if not (data := end.recv(65536)):
                        return
                    if generation == self._generation:
                        other[end].sendall(data)
