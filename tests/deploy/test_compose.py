"""The Compose file's commands, each on a host of its own. The tests' PostgreSQL is `postgres`."""

import contextlib
import json
import signal
from pathlib import Path
from urllib.parse import urlsplit

from chart import compose_services
from containers import ENTRYPOINT, Confinement, Container
from network import GATEWAY, Network, is_listening


def test_the_services_run_the_example(network: Network, store: str, tmp_path: Path) -> None:
    services = compose_services(POSTGRES_PASSWORD=urlsplit(store).password or "")
    del services["postgres"]
    hosts = {name: network.add_host() for name in services}
    network.name([(GATEWAY, "postgres"), *((host.address, name) for name, host in hosts.items())])

    def start(name: str) -> Container:
        service, tmp = services[name], tmp_path / name
        tmp.mkdir()
        tmp.chmod(0o777)
        dockerfile = service["build"].get("dockerfile", "")
        env, mounts = service.get("environment", {}), {"/tmp": (tmp, False)}
        confinement = Confinement(
            hosts[name], network.hosts_file, "example" in dockerfile, env, mounts=mounts
        )
        command = [*(ENTRYPOINT if dockerfile.startswith("deploy/") else []), *service["command"]]
        container = Container(confinement, command, tmp_path / f"{name}.log")
        stack.callback(container.kill)
        return container

    with contextlib.ExitStack() as stack:
        start("etcd")
        controller, *workers = map(start, ["controller", "worker-1", "worker-2"])
        (published,) = services["controller"]["ports"]
        address = hosts["controller"].address
        controller.until(lambda: is_listening(address, published["target"]), "its port")
        assert "leaders: working" in start("apply").wait().stdout

        def status() -> dict[str, list[dict[str, object]]]:
            command = ["tailrace", "status", "leaders", "--json"]
            client = Container(controller.confinement, command, tmp_path / "status")
            return json.loads(client.wait().stdout)

        controller.until(
            lambda: [s["warm"] for s in status()["standbys"]] == [True] * 2, "standbys"
        )
        printed = controller.until(lambda: "".join(it.stdout for it in workers), "results")
        assert list(json.loads(printed.splitlines()[0])) == ["auction", "bidder", "price"]

        # As `docker compose stop` does.
        for containers in (workers, [controller]):
            for container in containers:
                container.signal(signal.SIGTERM)
            for container in containers:
                assert "as after a crash" not in container.wait().stderr
