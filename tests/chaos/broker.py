"""Restarts the one-node Kafka so that it does not lose a transaction's markers.

A restarted node of Kafka 4.4.0 acts as the transaction coordinator before its controller has fenced
its former self. If it is resending markers when that happens, it takes the leaderless partitions
for deleted ones, and completes the transaction with no markers. Their `read_committed` consumers
then wait for ever, whatever the producer does. So the controller first runs alone, to fence it.
"""

import re
import time

LOST_MARKERS = "Couldn't find leader endpoint for partitions"
# There is nothing to wait for if it had been fenced before it was killed.
FENCING_SECONDS = 10


def restart(service):
    file, log = service.folder / "server.properties", service.folder / "broker.log"
    properties = file.read_text()
    listener = re.search(r"CONTROLLER://\S+", properties)[0]
    # Of two lines that set a property, the later counts.
    alone = [
        "process.roles=controller",
        f"listeners={listener}",
        f"advertised.listeners={listener}",
        "broker.session.timeout.ms=1000",
    ]
    file.write_text(properties + "\n".join(alone) + "\n")
    try:
        service.start()
        _wait(lambda: "Fencing broker" in log.read_text())
        # That is logged before it is written. Another record follows within a second.
        size = _metadata_size(service)
        _wait(lambda: _metadata_size(service) > size)
        service.stop()
    finally:
        file.write_text(properties)
    service.start()


def has_lost_markers(service):
    return any(LOST_MARKERS in log.read_text() for log in service.folder.glob("broker.log*"))


def _metadata_size(service):
    return sum(log.stat().st_size for log in service.folder.glob("data/__cluster_metadata-0/*.log"))


def _wait(condition):
    deadline = time.monotonic() + FENCING_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
