"""Counts a cluster's requests to S3. It takes two minutes, so only `make test-s3-store` runs it."""

import contextlib
import re
import socket
import time
from collections import Counter
from threading import Thread
from urllib.parse import urlsplit

from auctions import Auctions
from conftest import required
from feed import Feed

SPAN = 30
PARTITIONS = 3


class Relay:
    """Passes connections on to a server, and notes each request's method and kind of object."""

    def __init__(self, server):
        self.requests = []
        self._server = urlsplit(server)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        Thread(target=self._accept, daemon=True).start()

    def hourly(self):
        self.requests.clear()
        began = time.monotonic()
        time.sleep(SPAN)
        counts, hours = Counter(self.requests[:]), (time.monotonic() - began) / 3600
        return {kind: round(count / hours) for kind, count in counts.most_common()}

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            server = socket.create_connection((self._server.hostname, self._server.port))
            for ends in (client, server), (server, client):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with source, target, contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if request := re.match(rb"([A-Z]+) (\S+) HTTP/1.1\r\n", data):
                    method, path = map(bytes.decode, request.groups())
                    kind = (
                        "list" if "list-type" in path else re.split(r"[-?]", path.split("/")[-1])[0]
                    )
                    self.requests.append(f"{method} {kind}")
                target.sendall(data)


def test_an_idle_cluster_makes_few_requests(cluster, kafka, oracle, tmp_path):
    relay = Relay(required("TAILRACE_TEST_S3"))
    cluster.store_on_s3(relay.endpoint)
    cluster.start(controllers=1, workers=2)
    cluster.call("config", "set", "worker_timeout", "2m")
    auctions = Auctions(kafka, oracle, tmp_path)
    each = {"partitions": PARTITIONS}
    cluster.apply(auctions.document(total=each, rank=each | {"standbys": 1}))
    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        busy = relay.hourly()
    # The polls slow down meanwhile.
    relay.hourly()
    idle = relay.hourly()
    print(f"\nrequests an hour, busy: {busy}\nrequests an hour, idle: {idle}")

    assert busy["PUT head"] > 0
    # Even a log of watermarks is compacted now and then.
    regular = {"GET head", "PUT head", "GET catalog"}
    assert sum(n for kind, n in idle.items() if kind not in regular) <= idle["PUT head"] / 5

    def most(each_hour, count):
        """The span's edge may catch one more of each. A slow machine only lowers them."""
        return count * (each_hour + 3600 / SPAN)

    # The standbys of `rank` poll, and `total` commits its system watermark for `rank` to read.
    assert idle["GET head"] <= most(720, PARTITIONS)
    assert idle["PUT head"] <= most(3600, PARTITIONS)
    assert idle["GET catalog"] <= most(3600, len(cluster.workers))
