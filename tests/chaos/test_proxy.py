"""The proxy damages the link that it is told to, and no other."""

import os
import socket
import time

import pytest

from driver import PATIENCE
from proxy import HOST, Damage, Proxy, port_of


@pytest.fixture
def proxy():
    proxy = Proxy(lambda: {"me": os.getpid()})
    yield proxy
    proxy.close()


def connect(proxy, kafka=False):
    """Both ends of a connection from `me` to `server`."""
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(PATIENCE)
        proxy.ports["server"] = listener.getsockname()[1]
        client = socket.create_connection((HOST, port_of(proxy.front("server", kafka))), PATIENCE)
        server, _ = listener.accept()
    server.settimeout(PATIENCE)
    assert passes(client, server)
    return client, server


def passes(sender, receiver):
    sender.sendall(b"x")
    return receiver.recv(1) == b"x"


def until_felt(damage):
    deadline = time.monotonic() + PATIENCE
    while not damage.felt:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_cut_ends_only_its_own_links_connections(proxy):
    client, server = connect(proxy)
    with proxy.damaged(Damage("cut", "another", ("server",))):
        assert passes(client, server)
    with proxy.damaged(Damage("cut", "me", ("server",))):
        assert (client.recv(1), server.recv(1)) == (b"", b"")


def test_a_stall_delivers_late_what_a_closed_sender_sent(proxy):
    client, server = connect(proxy)
    damage = Damage("stall", "me", ("server",))
    with proxy.damaged(damage):
        client.sendall(b"commit")
        client.close()
        until_felt(damage)
        server.settimeout(0.1)
        with pytest.raises(TimeoutError):
            server.recv(1)
    server.settimeout(PATIENCE)
    assert server.makefile("rb").read() == b"commit"


def test_a_mute_delivers_the_request_and_loses_the_answer(proxy):
    client, server = connect(proxy)
    damage = Damage("mute", "me", ("server",))
    with proxy.damaged(damage):
        assert passes(client, server)
        server.sendall(b"done")
        until_felt(damage)
    assert client.recv(1) == b""


def test_a_delay_holds_bytes_for_at_least_its_time(proxy):
    client, server = connect(proxy)
    with proxy.damaged(Damage("delay", "me", ("server",), 0.1)):
        began = time.monotonic()
        assert passes(client, server)
        assert time.monotonic() - began >= 0.1


def test_kafkas_answers_name_the_proxy(proxy):
    client, server = connect(proxy, kafka=True)

    def answer(port):
        return (13).to_bytes(4) + HOST.encode() + port.to_bytes(4)

    server.sendall(answer(proxy.ports["server"]))
    assert client.makefile("rb").read(17) == answer(client.getpeername()[1])
