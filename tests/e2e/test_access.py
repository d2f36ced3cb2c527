"""Tokens and TLS on every service, and what a server refuses to start with.

Raw calls are made with gRPC's own client, which shares no code with the servers.
"""

import re
import ssl
import subprocess
from http.client import HTTPException
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode

from driver import CHECKOUT, LISTEN, PATIENCE
from pipelines import columns, event, file_reader, pipeline, totals, write_lines
from web import Web, routes

PROTOS = CHECKOUT / "proto/tailrace/v1"
TOKENS = {"admin": "admin-0a1b2c", "read": "read-3d4e5f", "worker": "worker-6a7b8c"}
READERS, ADMINS, WORKERS = {"admin", "read"}, {"admin"}, {"worker"}
HEALTH = "grpc.health.v1.Health/Check"
EVERYWHERE = {
    HEALTH: READERS,
    "grpc.reflection.v1.ServerReflection/ServerReflectionInfo": READERS,
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": READERS,
}
METRICS = {("GET", "/metrics"): READERS}
STORE = "postgres://tailrace:hunter2@{}/tailrace"


def methods(service):
    """From the `.proto` files, so that a new call is tested without anyone remembering to."""
    text = "".join(path.read_text() for path in sorted(PROTOS.glob("*.proto")))
    body = re.search(rf"^service {service} {{(.*?)^}}", text, re.S | re.M)[1]
    return [f"tailrace.v1.{service}/{name}" for name in re.findall(r"^\s*rpc (\w+)", body, re.M)]


def api():
    reads = re.compile(r"/(Get|List|Tail)")
    return {method: READERS if reads.search(method) else ADMINS for method in methods("Api")}


def call(server, method, token=None, tls=None, message=b"", timeout=PATIENCE):
    """The call's status, and the messages that came back."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    address = server.address
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with (
        grpc.secure_channel(address, tls, options)
        if tls
        else grpc.insecure_channel(address, options)
    ) as channel:
        answers = channel.unary_stream(f"/{method}")(message, metadata=metadata, timeout=timeout)
        try:
            return SimpleNamespace(body=b"".join(answers), status=answers.code())
        except grpc.RpcError as error:
            return SimpleNamespace(body=None, status=error.code())


def check_roles(server, allowed):
    for method, roles in allowed.items():
        for token in (None, "wrong", TOKENS["admin"][:-1]):
            assert call(server, method, token).status == StatusCode.UNAUTHENTICATED, (method, token)
        for role, token in TOKENS.items():
            # Once it has been let in, this call is never answered.
            is_held = method.endswith("/Attend") and role in roles
            status = call(server, method, token, timeout=1 if is_held else PATIENCE).status
            assert status != StatusCode.UNAUTHENTICATED, (method, role)
            assert (status != StatusCode.PERMISSION_DENIED) == (role in roles), (method, role)


def check_http_roles(server, allowed):
    for (method, path), roles in allowed.items():
        for role, token in [(None, None), (None, "wrong"), *TOKENS.items()]:
            status = Web(server, token).send(method, path).status
            refusal = None if role in roles else 403 if role else 401
            assert (status if status in (401, 403) else None) == refusal, (method, path, role)


def http_api():
    def example(path):
        return re.sub(r"\{\w+\}", "x", path)

    allowed = {(m, example(path)): READERS if m == "GET" else ADMINS for m, path in routes()}
    allowed["POST", "pipelines/x/offsets?to=0"] = allowed.pop(("POST", "pipelines/x/offsets"))
    return allowed


@pytest.fixture
def tokens(tmp_path):
    """A server's flags. Each token is in the file `ROLE.token`."""
    for role, token in TOKENS.items():
        (tmp_path / f"{role}.token").write_text(f"{token}\n")
    return [word for role in TOKENS for word in (f"--{role}-token-file", f"{role}.token")]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """The authority `ca` signs `server` and `client`. The authority `other` signs `stranger`."""
    folder = tmp_path_factory.mktemp("pki")

    def make(name, *flags):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command = ["openssl", "req", "-x509", *key, *files, *flags]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca")
    make("other")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for name, authority in [("server", "ca"), ("client", "ca"), ("stranger", "other")]:
        make(name, "-CA", f"{authority}.pem", "-CAkey", f"{authority}.key", *leaf)

    def flags(name=None, trusts="ca"):
        own = ["--tls-cert-file", folder / f"{name}.pem", "--tls-key-file", folder / f"{name}.key"]
        return ["--tls-ca-file", folder / f"{trusts}.pem", *(own if name else [])]

    def channel(name=None):
        files = ["ca.pem", *([f"{name}.key", f"{name}.pem"] if name else [])]
        return grpc.ssl_channel_credentials(*((folder / file).read_bytes() for file in files))

    def https(name=None):
        context = ssl.create_default_context(cafile=folder / "ca.pem")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(["http/1.1"])
        if name:
            context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
        return context

    return SimpleNamespace(folder=folder, flags=flags, channel=channel, https=https)


def shuffled(folder):
    """A pipeline whose rows have to cross between workers, and the results that it must give."""
    write_lines(folder / "in.jsonl", [event(n % 50, n) for n in range(1000)])
    computations = {
        "read": file_reader(str(folder / "in.jsonl"), event_time={"column": "ts"}),
        "total": totals({"size": "1h"}),
    }
    document = pipeline(computations, ["totals"])
    document["spec"]["sinks"]["to_totals"]["path"] = str(folder / "totals")
    return document, [(k, 20) for k in range(50)]


def test_every_service_refuses_all_but_its_own_tokens(cluster, tokens):
    cluster.server_flags += tokens
    cluster.client_flags += ["--token-file", "admin.token"]
    cluster.start(controllers=2, workers=1)
    for_workers = dict.fromkeys(methods("Control"), WORKERS)
    for controller in cluster.controllers:
        check_roles(controller, EVERYWHERE | api() | for_workers)
        check_http_roles(controller, METRICS | http_api())
    check_http_roles(cluster.workers["w1"], METRICS)
    check_roles(cluster.workers["w1"], EVERYWHERE | dict.fromkeys(methods("Data"), WORKERS))
    for server in [*cluster.controllers, *cluster.workers.values()]:
        server.stop()
        assert not any(token in server.log for token in TOKENS.values())


def test_run_takes_the_same_tokens_and_serves_no_workers(tailrace, tokens):
    source = {"type": "generator", "rate": "10/s"}
    spec = tailrace.spec(pipeline({"read": {"source": source, "output": "events"}}, ["events"]))
    run = tailrace.start(spec, flags=[*LISTEN, *tokens])
    check_roles(run, EVERYWHERE | {"tailrace.v1.Api/GetStatus": READERS})
    check_http_roles(run, METRICS | http_api())
    assert call(run, methods("Control")[0], TOKENS["worker"]).status == StatusCode.UNIMPLEMENTED

    status = ["status", "test", "--controller", run.address]
    assert "needs a token" in tailrace.call(*status, status=1).stderr
    tailrace.env["TAILRACE_TOKEN"] = TOKENS["read"]
    tailrace.call(*status)
    run.stop()


def test_health_and_reflection_answer(cluster):
    controller = cluster.add_controller()
    health, *reflections = EVERYWHERE
    serving, list_services = b"\x08\x01", b"\x3a\x00"
    assert call(controller, health).body == serving
    for reflection in reflections:
        assert b"tailrace.v1.Api" in call(controller, reflection, message=list_services).body


@pytest.mark.parametrize("mutual", [False, True], ids=["tls", "mutual-tls"])
def test_a_pipeline_runs_with_tls_on_every_link(cluster, tokens, pki, out, tmp_path, mutual):
    client = "client" if mutual else None
    cluster.server_flags += [*tokens, *pki.flags("server")]
    cluster.server_flags += ["--tls-require-client-cert"] if mutual else []
    cluster.client_flags += ["--token-file", "admin.token", *pki.flags(client)]
    cluster.start(controllers=2, workers=2)
    document, expected = shuffled(tmp_path)
    follower = next(c for c in cluster.controllers if c is not cluster.leader())
    cluster.call("apply", "-f", cluster.tailrace.spec(document), via=follower)
    status = cluster.until_state("test", "completed")
    assert {job["worker"] for job in status["jobs"]} == {"w1", "w2"}
    assert columns(out("totals").rows(), "k", "n") == expected

    def answers(server, tls):
        status = call(server, HEALTH, TOKENS["read"], tls).status
        return {StatusCode.OK: True, StatusCode.UNAVAILABLE: False}[status]

    for server in [follower, cluster.workers["w1"]]:
        assert answers(server, pki.channel("client"))
        assert not answers(server, None)
        assert Web(server, TOKENS["read"], pki.https(client)).metrics()
        with pytest.raises((OSError, HTTPException)):
            Web(server, TOKENS["read"], pki.https() if mutual else None).metrics()
        for name in (None, "stranger"):
            assert answers(server, pki.channel(name)) != mutual

    cluster.client_flags = ["--token-file", "admin.token", *pki.flags(client, trusts="other")]
    assert "certificate" in cluster.call("list", "--timeout", "2s", status=1).stderr


def test_a_worker_that_is_refused_says_why(cluster, tokens, tmp_path):
    cluster.server_flags = tokens
    cluster.client_flags += ["--token-file", "read.token"]
    cluster.start(controllers=1, workers=1)

    (tmp_path / "old.token").write_text("old")
    cluster.server_flags = ["--worker-token-file", "old.token"]
    outdated = cluster.add_worker()
    cluster.server_flags = tokens
    cluster.store += "_other"
    astray = cluster.add_worker()

    cluster.until(lambda: "does not know that token" in outdated.log, "the token's refusal")
    cluster.until(lambda: "different stores" in astray.log, "the store's refusal")
    assert re.findall(r'"(w\d)"', cluster.call("workers", "--json").stdout) == ["w1"]


@pytest.mark.parametrize("command", ["controller", "worker", "run"])
def test_a_server_refuses_unsafe_or_broken_settings(
    tailrace, tokens, pki, tmp_path, closed_port, command
):
    tailrace.spec(shuffled(tmp_path)[0])
    (tmp_path / "empty").touch()
    arguments = {
        "controller": ["--etcd", closed_port, "--store", STORE.format(closed_port)],
        "worker": ["--controller", closed_port, "--id", "w", "--store", STORE.format(closed_port)],
        "run": ["-f", "pipeline.yaml"],
    }[command]
    cert = ["--tls-cert-file", pki.folder / "server.pem"]
    local = ["--listen", "127.0.0.1:0"]
    for flags, message in [
        (["--listen", "0.0.0.0:0"], "set up tokens and TLS, or pass --insecure"),
        (["--listen", "0.0.0.0:0", *tokens], "set up TLS"),
        (["--listen", "0.0.0.0:0", *pki.flags("server")], "set up tokens"),
        ([*local, "--worker-token-file", "empty"], "empty: a token is"),
        ([*local, "--worker-token-file", "missing"], "cannot read missing"),
        ([*local, *tokens[:2], "--worker-token-file", "admin.token"], "must differ"),
        ([*local, *cert], "go together"),
        ([*local, *cert, "--tls-key-file", "empty"], "holds no private key"),
        ([*local, *cert, "--tls-key-file", pki.folder / "client.key"], "cannot use TLS"),
        ([*local, *pki.flags("server")[2:], "--tls-require-client-cert"], "needs --tls-ca-file"),
    ]:
        stderr = tailrace.call(command, *arguments, *flags, status=2).stderr
        assert message in stderr
        assert "listening" not in stderr
    assert not (tmp_path / ".tailrace").exists()


@pytest.mark.parametrize(
    ("store", "message"),
    [("data", "a directory is not one"), (f"{STORE}?sslmode=maybe", "cannot be used")],
)
def test_a_cluster_refuses_a_store_that_it_cannot_share(
    tailrace, tmp_path, closed_port, store, message
):
    url = store.format(closed_port)
    worker = ["worker", "--controller", closed_port, "--id", "w", "--store", url]
    stderr = tailrace.call(*worker, status=2).stderr
    assert message in stderr
    assert "hunter2" not in stderr
    assert not (tmp_path / "data").exists()
