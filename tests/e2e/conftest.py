"""End-to-end tests drive the binary as a user would. To run some of them:

cargo build && scripts/with-services.sh pytest -k NAME
"""

import os
import socket
import tempfile
from pathlib import Path

import pytest

from cluster import Cluster
from driver import Tailrace
from folders import Folder
from functions import Functions
from oracle import Oracle
from registry import Registry
from services import Service
from tables import Database
from topics import Kafka


def required(variable):
    if variable not in os.environ:
        pytest.fail(f"{variable} is not set: run the tests through scripts/with-services.sh")
    return os.environ[variable]


@pytest.fixture
def tailrace(tmp_path):
    """The binary, with `tmp_path` as its working directory. No process outlives the test."""
    driver = Tailrace(Path(required("TAILRACE_TEST_BINARY")).resolve(), tmp_path)
    yield driver
    driver.close()


@pytest.fixture
def kafka():
    """The shared broker. The topics that a test makes are its own, and go when it ends."""
    broker = Kafka(required("TAILRACE_TEST_KAFKA"))
    yield broker
    broker.close()


@pytest.fixture
def database():
    """A schema of its own, in the shared PostgreSQL."""
    return Database(required("TAILRACE_TEST_POSTGRES"))


@pytest.fixture
def cluster(tailrace):
    """On the shared etcd and PostgreSQL, or S3 if TAILRACE_TEST_STORE is `s3`. It has no servers
    until `start`."""
    made = Cluster(tailrace, required("TAILRACE_TEST_ETCD"), required("TAILRACE_TEST_POSTGRES"))
    if os.environ.get("TAILRACE_TEST_STORE") == "s3":
        made.store_on_s3(required("TAILRACE_TEST_S3"))
    return made


@pytest.fixture
def own_service():
    """Starts a service of tests/services for this test alone, with its script's variables."""
    services = []
    with tempfile.TemporaryDirectory() as folder:
        # Under root, PostgreSQL runs as another user, who must be able to reach its folder.
        os.chmod(folder, 0o711)

        def start(name, **env):
            services.append(Service(name, Path(folder, name), env))
            return services[-1].start()

        yield start
        for service in services:
            service.stop()


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def registry():
    mock = Registry()
    yield mock
    mock.close()


@pytest.fixture
def functions(tailrace):
    return Functions(tailrace)


@pytest.fixture
def oracle():
    return Oracle()


@pytest.fixture
def vega_datasets():
    return Path(required("VEGA_DATASETS"))


@pytest.fixture
def out(tmp_path):
    """The folder that a stream is written to, by the stream's name."""
    return lambda stream: Folder(tmp_path / stream)
