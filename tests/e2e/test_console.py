"""The console in headless Chromium, against live pipelines."""

import http.server
import json
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from driver import LISTEN, PATIENCE
from pipelines import kafka_reader, pipeline, totals
from web import Web

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
# The name of another site, pointed at the test's own servers. No other name resolves.
NAMES = "--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.fail("chromium is missing: run scripts/setup.sh")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server", NAMES]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()


@pytest.fixture
def console(page, tmp_path):
    """Opens a server's console, in which no script may fail, break the policy or call elsewhere."""
    faults, origins = [], []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(tuple(origins)) or faults.append(r.url))

    def visit(server):
        origins.append(f"http://{server.address}/")
        page.goto(origins[-1])

    yield visit
    page.screenshot(path=tmp_path / "console.png", full_page=True)
    assert not faults


@pytest.fixture
def other_site():
    """The port of a site with one blank page."""

    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def bids(folder, rate=None):
    source = {"type": "generator"} | ({"rate": rate} if rate else {})
    total = totals(group_by=["auction"], aggregate={"n": "count(*)"})
    computations = {"read": {"source": source, "output": "events"}, "total": total}
    document = pipeline(computations, ["totals"], tuning={"total": {"partitions": 1}})
    document["spec"]["sinks"]["to_totals"]["path"] = str(folder / "totals")
    return document


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def test_an_operator_signs_in_watches_and_steers_a_pipeline(cluster, page, console, tmp_path):
    for role in ("admin", "read", "worker"):
        (tmp_path / role).write_text(f"{role}-token")
        cluster.server_flags += [f"--{role}-token-file", role]
    cluster.client_flags += ["--token-file", "admin"]
    cluster.start(controllers=2, workers=1)
    cluster.apply(bids(tmp_path, "500/s"))
    follower = next(c for c in cluster.controllers if c is not cluster.leader())
    console(follower)

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        button(page, "Sign in").click()

    sign_in("guess")
    expect(page.locator("form")).to_contain_text("does not know that token")
    sign_in("read-token")
    tab(page, "Workers")
    expect(page.locator("tbody")).to_contain_text(cluster.workers["w1"].address)
    tab(page, "Pipelines")
    tab(page, "test")
    expect(page.locator(".standing")).to_contain_text("healthy")
    expect(page.locator("[data-node] .name")).to_have_text(["read", "total", "to_totals"])
    expect(page.locator("[data-stream=events] .rate")).to_have_text(re.compile(r"^[45]\d\d/s"))
    expect(page.locator(".plot .read .line")).to_have_attribute("d", re.compile("L"))
    expect(page.locator("tbody .badge")).to_have_text(["running", "running"])
    expect(button(page, "Pause")).to_be_disabled()
    tab(page, "Spec")
    expect(page.locator("pre")).to_have_text(cluster.call("spec", "test").stdout)

    button(page, "Sign out").click()
    expect(page.locator("body")).not_to_contain_text("totals")
    sign_in("admin-token")
    cluster.add_worker()
    cluster.until_joined("w2")
    cluster.workers["w1"].stop()
    tab(page, "Workers")
    workers, moves = page.locator("tbody").first, page.locator(".card", has_text="Moves")
    expect(workers.locator(".name")).to_have_text(["w2"])
    expect(workers.locator("td.number").first).to_have_text(re.compile(r"^\d\.\d\d$"))
    moved = moves.locator("tbody tr", has_text="total").locator("td")
    expect(moved).to_have_text(["test", "total", "w1", "w2", "leaving", "done", ""])

    tab(page, "Pipelines")
    tab(page, "test")
    button(page, "Stop").click()
    button(page, "Cancel").click()
    for verb, state in [("Pause", "paused"), ("Resume", "working"), ("Stop", "stopped")]:
        button(page, verb).click()
        if verb != "Resume":
            button(page.get_by_role("dialog"), verb).click()
        expect(page.locator(".standing")).to_contain_text(state)
        assert cluster.status("test")["state"] == state

    follower.kill()
    expect(page.locator("#outage")).to_contain_text("the server does not answer")
    follower.start()
    expect(page.locator("#outage")).to_be_empty()


def test_the_slow_computation_is_marked(tailrace, page, console, tmp_path):
    document = bids(tmp_path)
    document["dynamic_spec"]["throttlers"] = {"slow": {"rate": "100/s"}}
    document["dynamic_spec"]["computations"]["total"]["throttler"] = "slow"
    flags = [*LISTEN, "--memory", "16MiB"]
    console(tailrace.start(tailrace.spec(document), flags=flags))
    tab(page, "test")
    expect(page.locator(".notice", has_text="Bottleneck")).to_contain_text("waits for total")
    expect(page.locator(".bottleneck .name")).to_have_text(["total"])
    expect(button(page, "Stop")).to_be_disabled()


def test_markup_in_a_message_stays_text(cluster, kafka, page, console, tmp_path):
    topic = kafka.topic("events")
    read = kafka_reader(topic, {"schema": {"k": "string", "v": "int64"}}, on_error={"to": "bad"})
    read["on_error"]["max_count"] = 1
    computations = {"read": read | {"where": f"k <> '{MARKUP}!'"}, "total": totals()}
    document = pipeline(computations, ["totals", "bad"], kafka=kafka)
    for sink in document["spec"]["sinks"].values():
        sink["path"] = str(tmp_path / sink["path"])
    cluster.start(controllers=1, workers=1).apply(document)
    console(cluster.controllers[0])

    def shows(selector, text):
        expect(page.locator(selector).first).to_contain_text(text)
        assert page.locator("main img, main script").count() == 0

    tab(page, "test")
    tab(page, "Tail")
    page.get_by_label("Stream").select_option("events")
    large = 2**53 + 1

    def is_sampled():
        """A tail shows only what comes after it has begun."""
        topic.write([{"k": MARKUP, "v": large}])
        return page.locator("td.data").count()

    cluster.until(is_sampled, "a row")
    shows(".rows tbody tr", f"{MARKUP}{large}")

    tab(page, "State")
    page.get_by_label("k", exact=True).fill(MARKUP)
    cluster.until(lambda: cluster.json("state", "get", "test", "total", MARKUP), "its commit")
    button(page, "Look up").click()
    shows(".rows td", MARKUP)
    tab(page, "Spec")
    shows("pre", "<script>document.title=1</script>")

    bad = {"k": "a", "v": "<img src=x>"}
    topic.write([bad])
    tab(page, "Bad records")
    shows("tbody tr", json.dumps(bad))
    tab(page, "Partitions")
    shows("tbody tr", f"{topic.name}/0")
    topic.write([bad])
    shows(".notice.bad", "<img src=x>")
    tab(page, "Pipelines")
    shows("td .reason", "<img src=x>")
    assert page.title() == "Pipelines · Tailrace"


# Each returns what the page could read. The second is a gRPC call of `Stop`, for the name `test`.
ATTEMPTS = """async (server) => {
  const stop = new Uint8Array([0, 0, 0, 0, 6, 10, 4, 116, 101, 115, 116]);
  const read = (path, init) => fetch(server + path, init).then((r) => r.text(), () => "");
  return [
    await read("/api/v1/pipelines/test/stop", { method: "POST", mode: "no-cors" }),
    await read("/tailrace.v1.Api/Stop", { method: "POST", mode: "no-cors", body: stop }),
    await read("/tailrace.v1.Api/Stop", {
      method: "POST", body: stop, headers: { "content-type": "application/grpc" },
    }),
    await read("/api/v1/pipelines/test", { method: "DELETE" }),
    await read("/api/v1/pipelines"),
    await read("/metrics"),
  ];
}"""


def test_another_origins_page_can_neither_act_nor_read(cluster, page, other_site, tmp_path):
    cluster.start(controllers=1, workers=1).apply(bids(tmp_path, "10/s"))
    controller = cluster.controllers[0]
    server = f"http://{controller.address}"
    for host in ("127.0.0.1", "other.test"):
        page.goto(f"http://{host}:{other_site}/")
        assert not any(page.evaluate(ATTEMPTS, server))
        page.set_content(f'<iframe src="{server}/"></iframe>')
        assert page.frames[1].locator(".brand").count() == 0

        action = f"{server}/api/v1/pipelines/test/pause"
        page.set_content(f'<form method="post" action="{action}"><button>Win</button></form>')
        with page.expect_response(action) as answer:
            button(page, "Win").click()
        assert answer.value.status == 403
        page.wait_for_url(action)

    # After DNS rebinding, the browser takes the site and the server for one origin.
    rebound = server.replace("127.0.0.1", "other.test")
    assert page.goto(rebound).status == 403
    answers = page.evaluate(ATTEMPTS, rebound)
    assert all("unknown_host" in answer for answer in answers), answers

    status = Web(controller).get("pipelines/test")
    assert (status["state"], status["version"]) == ("working", 1)
