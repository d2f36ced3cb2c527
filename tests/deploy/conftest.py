"""The chart and the Compose file, with their containers' commands as local processes."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from control_plane import ControlPlane
from kubelet import add_nodes
from network import GATEWAY, Network
from release import Release
from services import Service


@contextlib.contextmanager
def running(name: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL runs as another user, who must be able to reach its folder.
        os.chmod(folder, 0o711)
        service = Service(name, Path(folder, name), {})
        try:
            yield service.start().url
        finally:
            service.stop()


@pytest.fixture(scope="session")
def network(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Network]:
    with contextlib.closing(Network(tmp_path_factory.mktemp("network"))) as network:
        yield network


@pytest.fixture(scope="session")
def store(network: Network) -> Iterator[str]:
    """PostgreSQL's URL, as hosts reach it."""
    with running("postgres") as url:
        network.relay(5432, url)
        yield f"{url.split('@')[0]}@{GATEWAY}:5432/tailrace"


@pytest.fixture(scope="session")
def api(network: Network, tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    """Its etcd is also the releases'."""
    folder = tmp_path_factory.mktemp("kubernetes")
    with running("etcd") as etcd, contextlib.closing(ControlPlane(folder, etcd)) as api:
        network.relay(2379, etcd)
        api.start()
        add_nodes(api)
        yield api


@pytest.fixture
def release(api: ControlPlane, network: Network, store: str, tmp_path: Path) -> Iterator[Release]:
    release = Release(api, network, tmp_path, store)
    with contextlib.closing(release.kubelet):
        yield release
