"""`export` and `import`: a pipeline goes from store to store, and what is refused on the way."""

import json
import os
import signal
import stat
import zlib

from auctions import Auctions
from cluster import Cluster
from feed import Feed
from pipelines import columns, event, file_reader, pipeline, totals, write_lines

LOCAL = ("--data-dir", "data")
MAGIC = b"tailrace snapshot\n"


def test_a_pipeline_goes_from_run_to_postgres_to_s3_exactly(tailrace, cluster, kafka, oracle):
    auctions = Auctions(kafka, oracle, tailrace.folder)
    name = auctions.name
    on_s3 = Cluster(tailrace, cluster.etcd, "")
    on_s3.store_on_s3(os.environ["TAILRACE_TEST_S3"])
    cluster.start(workers=2)
    on_s3.start(workers=2)

    with Feed(kafka, auctions.bids, rate=400) as feed:
        run = tailrace.start(tailrace.spec(auctions.document()))
        auctions.flows(run, feed, "under run")
        run.stop()
        exported = json.loads(tailrace.call("export", name, "1.snapshot", *LOCAL, "--json").stdout)
        assert exported["partitions"] == 4 + 3 + 3
        assert exported["bytes"] == (tailrace.folder / "1.snapshot").stat().st_size

        assert cluster.json("import", "1.snapshot") == exported
        assert cluster.status(name)["state"] == "stopped"
        cluster.call("start", name)
        auctions.flows(cluster, feed, "on PostgreSQL")
        refusal = cluster.call("export", name, "2.snapshot", status=2).stderr
        assert "neither stopped nor completed" in refusal
        # A split leaves compacted copies.
        cluster.apply(auctions.document(total={"partitions": 4}))
        cluster.until_status(name, lambda s: not s["rescaling"] and s["healthy"], "the split")
        cluster.call("stop", name)
        cluster.call("export", name, "2.snapshot")

        assert on_s3.json("import", "2.snapshot")["incarnation"] == exported["incarnation"]
        on_s3.call("start", name)
        auctions.flows(on_s3, feed, "on S3")
        on_s3.call("stop", name)
        on_s3.call("export", name, "3.snapshot")

        tailrace.call("import", "3.snapshot", "--data-dir", "back")
        spec = tailrace.spec(auctions.document(total={"partitions": 4}))
        run = tailrace.spawn("run", "-f", spec, "--data-dir", "back")
        auctions.flows(run, feed, "under run again")
    auctions.check(run, feed, run.stop)


def completed(tailrace):
    """Exports a small pipeline named `test`, and returns its spec and the snapshot."""
    write_lines(tailrace.folder / "in.jsonl", [event(1, 0, v=3), event(1, 1, v=4)])
    spec = tailrace.spec(pipeline({"read": file_reader(), "total": totals()}, ["totals"]))
    tailrace.run(spec)
    tailrace.call("export", "test", "good", *LOCAL)
    return spec, tailrace.folder / "good"


def test_a_data_directory_overrides_a_controller_in_the_environment(tailrace):
    _, good = completed(tailrace)
    for number, address in enumerate(["127.0.0.1:1", "http://127.0.0.1:1"]):
        tailrace.env["TAILRACE_CONTROLLER"] = address
        tailrace.call("export", "test", f"{number}.snapshot", *LOCAL)
        assert (tailrace.folder / f"{number}.snapshot").stat().st_size == good.stat().st_size


def test_a_bad_file_is_refused_before_anything_is_written(tailrace, out):
    spec, good = completed(tailrace)
    assert stat.S_IMODE(good.stat().st_mode) == 0o600
    whole = good.read_bytes()
    newer = MAGIC + (2).to_bytes(4)
    for content, complaint in [
        (b"", "is cut short"),
        (whole[:-5], "is cut short"),
        (whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:], "is damaged"),
        (whole + whole, "is damaged"),
        (zlib.compress(whole), "is not a snapshot"),
        (newer + zlib.crc32(newer).to_bytes(4), "of format 2"),
    ]:
        (tailrace.folder / "bad").write_bytes(content)
        assert complaint in tailrace.call("import", "bad", "--data-dir", "new", status=1).stderr
        assert not (tailrace.folder / "new").exists()

    rows = out("totals").rows()
    assert columns(rows, "n", "total")[-1] == (2, 7)
    tailrace.call("import", good, "--data-dir", "new")
    assert "completed before" in tailrace.call("run", "-f", spec, "--data-dir", "new").stderr
    assert out("totals").rows() == rows


def test_wrong_calls_change_nothing(tailrace):
    _, good = completed(tailrace)
    for arguments, status, complaint in [
        (("export", "test", good, *LOCAL), 2, "exists"),
        (("export", "other", "x", *LOCAL), 1, "no pipeline named other"),
        (("export", "test", "x", "--data-dir", "typo"), 1, "is no data directory"),
        (("export", "test", "x"), 2, "either --data-dir"),
        (("export", "test", "no/folder", *LOCAL), 1, "cannot write"),
        (("import", good, *LOCAL), 2, "named test is already there"),
        (("import", "data", *LOCAL), 1, "not a regular file"),
    ]:
        assert complaint in tailrace.call(*arguments, status=status).stderr
    assert not [*tailrace.folder.glob("x*"), *tailrace.folder.glob("typo")]


def test_a_run_that_was_killed_cannot_be_exported(tailrace):
    source = {"source": {"type": "generator"}, "output": "bids"}
    run = tailrace.start(tailrace.spec(pipeline({"read": source}, ["bids"])))
    run.until(lambda: list(tailrace.folder.glob("bids/*.jsonl")), "output")
    run.signal(signal.SIGSTOP)
    assert "in use" in tailrace.call("export", "test", "x", *LOCAL, status=1).stderr
    run.kill()
    assert "neither stopped" in tailrace.call("export", "test", "x", *LOCAL, status=2).stderr


def test_a_cluster_takes_one_copy_of_a_pipeline(tailrace, cluster):
    _, good = completed(tailrace)
    cluster.start(workers=1)
    cluster.call("import", good)
    first = cluster.status("test")
    assert first["state"] == "completed"
    state = cluster.call("state", "get", "test", "total", "1").stdout
    assert json.loads(state) == {"k": 1, "n": 2, "total": 7}
    assert "named test is already there" in cluster.call("import", good, status=2).stderr
    cluster.call("delete", "test")
    assert "in the trash" in cluster.call("import", good, status=2).stderr
    cluster.call("config", "set", "trash_retention", "0s")
    cluster.until(lambda: not cluster.json("list", "--trash"), "an empty trash")
    cluster.call("import", good)
    assert cluster.status("test")["incarnation"] != first["incarnation"]
    assert cluster.call("state", "get", "test", "total", "1").stdout == state
