"""File sources and sinks on a real S3-compatible server."""

import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from buckets import SECRET_KEY, Bucket
from cluster import placement
from driver import LISTEN
from feed import Feed
from pipelines import START, columns, file_reader, kafka_reader, pipeline, write_lines
from services import Service
from topics import Kafka

PEOPLE = {"id": "int64", "name": "string"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = Service("s3", tmp_path_factory.mktemp("s3"), {}).start()
    yield server
    server.stop()


@pytest.fixture
def bucket(s3, tailrace):
    tailrace.env["S3_SECRET"] = SECRET_KEY
    return Bucket(s3).create()


def with_lake(document, bucket, **settings):
    document["spec"].setdefault("resources", {})["lake"] = bucket.resource | settings
    return document


def reader(bucket, key, **source):
    source |= {"type": "file", "resource": "lake", "path": bucket.path(key), "schema": PEOPLE}
    return {"source": source, "output": "events"}


def reading(bucket, key, **source):
    return with_lake(pipeline({"read": reader(bucket, key, **source)}, ["events"]), bucket)


def writing(bucket, read, kafka=None, **sink):
    lake = {"type": "file", "input": "events", "resource": "lake", "path": bucket.path("out")}
    sinks = {"lake": lake | {"format": "parquet"} | sink}
    return with_lake(pipeline({"read": read}, [], kafka=kafka, sinks=sinks), bucket)


def lines(*ids):
    return "\n".join(json.dumps({"id": id, "name": f"n{id}"}) for id in ids).encode()


def until_reason(tailrace, run, code):
    def has_it():
        return any(job["reason_code"] == code for job in tailrace.status("test", run)["jobs"])

    run.until(has_it, f"the reason {code}")


def test_parquet_holds_each_row_once_through_faults(
    s3, bucket, cluster, own_service, oracle, tmp_path
):
    broker = own_service("kafka")
    kafka = Kafka(broker.url)
    topic = kafka.topic("bids", partitions=3)
    schema = {"id": "int64", "auction": "int64", "price": "int64", "ts": "timestamp"}
    read = kafka_reader(topic, {"schema": schema}, derive={"side": "auction % 2"})
    document = writing(bucket, read, kafka, partition_by=["side", {"column": "ts", "every": "day"}])
    document["dynamic_spec"] = {
        "computations": {"read": {"desired_concurrency": 2}},
        # So that most faults strike in the middle of a commit.
        "sinks": {"lake": {"max_batch_interval": "200ms"}},
    }
    cluster.worker_flags += ["--allow-secret-env", "S3_*"]
    cluster.start(workers=2).apply(document)
    seen, ids = set(), set()

    def flows(when, more=1):
        wanted = range(len(feed.bids) + more)

        def has_all():
            for file in set(bucket.download(tmp_path / "early").rglob("*.parquet")) - seen:
                seen.add(file)
                ids.update(pq.ParquetFile(file).read(["id"])["id"].to_pylist())
            return ids.issuperset(wanted)

        cluster.until(has_all, f"new rows {when}")

    def busy_worker():
        return cluster.workers[cluster.until_healthy("test")["jobs"][0]["worker"]]

    def until_moved_from(worker):
        def has_moved(status):
            return status["healthy"] and worker.name not in placement(status).values()

        cluster.until_status("test", has_moved, f"the moving of {worker.name}'s jobs")

    with Feed(kafka, topic) as feed:
        flows("at first")
        killed = busy_worker()
        killed.kill()
        until_moved_from(killed)
        killed.start()
        cluster.until_joined(killed.name)
        flows("after a worker was killed")

        frozen = busy_worker()
        frozen.freeze()
        until_moved_from(frozen)
        flows("while a worker was frozen")
        frozen.thaw()
        cluster.until_joined(frozen.name)

        s3.stop()
        try:
            cluster.until_status(
                "test", lambda status: status["reason_code"] == "s3_unavailable", "the outage"
            )
            broker.stop()
        finally:
            s3.start()
        broker.start()
        flows("after both servers were restarted")

        feed.add_partitions(kafka, 5)
        document["dynamic_spec"]["computations"]["read"]["desired_concurrency"] = 4
        cluster.apply(document)
        cluster.until_status("test", lambda status: len(status["jobs"]) > 2, "more jobs")
        flows("with more partitions and jobs")
    flows("at the end", more=0)
    cluster.call("stop", "test")

    folder = bucket.download(tmp_path / "final")
    query = """SELECT id, auction, price, epoch_ms(ts), side, ts_day::VARCHAR
               FROM read_parquet(?, hive_partitioning = true) ORDER BY id"""
    rows = oracle.execute(query, f"{folder}/out/*/*/*.parquet").fetchall()
    days = {True: "2025-01-01", False: "2024-12-31"}
    assert rows == [(*b.values(), b["auction"] % 2, days[b["ts"] >= START]) for b in feed.bids]
    for file in seen:
        final = folder / file.relative_to(tmp_path / "early")
        assert final.read_bytes() == file.read_bytes(), f"{final} changed once published"


def test_duckdb_reads_each_value_back_from_its_folder(bucket, tailrace, oracle, out, tmp_path):
    names = ["a/b", "../..", "x=y&z", "100%", "é ü+", "NULL", "'; --", "*", None, "a/b"]
    write_lines(tmp_path / "in.jsonl", [{"id": id, "name": name} for id, name in enumerate(names)])
    spec = tailrace.spec(writing(bucket, file_reader(schema=PEOPLE), partition_by=["name"]))
    tailrace.call("validate", "-f", spec, "--connect")
    tailrace.run(spec)
    assert len(bucket.listing()) == len(set(names))
    files = f"{bucket.download(tmp_path / 'copy')}/out/*/*.parquet"
    for from_folders in (True, False):
        query = f"SELECT id, name FROM read_parquet(?, hive_partitioning = {from_folders})"
        assert sorted(oracle.execute(query, files).fetchall()) == list(enumerate(names))

    tailrace.run(tailrace.spec(reading(bucket, "out/**/*.parquet")), flags=["--fresh"])
    assert columns(out("events").rows(), "id", "name") == list(enumerate(names))


@pytest.mark.parametrize(
    ("key", "ids"),
    [
        ("in/a [1].json", [1, 2]),
        ("in", [1, 2, 3]),
        ("in/*.gz", [3]),
        ("old [1]/", [7]),
        ("old [1]/*.txt", [7]),
        ("i[mn]/*.gz", [3]),
        ("**/*.json", [1, 2, 4, 6]),
    ],
)
def test_a_path_is_an_object_a_folder_or_a_glob(bucket, tailrace, out, key, ids):
    bucket.put("in/a [1].json", lines(1, 2))
    bucket.put("in/b%20.json.gz", gzip.compress(lines(3)))
    bucket.put("in/deep/c.json", lines(4))
    bucket.put("in/.hidden.json", lines(5))
    bucket.put("in/_SUCCESS", b"")
    bucket.put("inner/d.json", lines(6))
    bucket.put("old [1]/e.txt", lines(7))
    tailrace.run(tailrace.spec(reading(bucket, key, format="json")))
    assert columns(out("events").rows(), "id") == [(id,) for id in ids]


@pytest.mark.parametrize("key", ["big.csv", "big.parquet"])
def test_a_large_object_is_read_once_through_a_crash(bucket, tailrace, out, key):
    rng, content = random.Random(1), io.BytesIO()
    rows = [(id, rng.randbytes(500).hex()) for id in range(6000)]
    if key.endswith("csv"):
        content.write("".join(f"{id},{name}\n" for id, name in [PEOPLE, *rows]).encode())
    else:
        table = pa.table(list(zip(*rows, strict=True)), names=list(PEOPLE))
        pq.write_table(table, content, row_group_size=2500)
    bucket.put(key, content.getvalue())
    document = reading(bucket, key)
    slow = {
        "throttlers": {"slow": {"rate": "500/s"}},
        "computations": {"read": {"throttler": "slow"}},
    }
    run = tailrace.start(
        tailrace.spec(document), tailrace.spec({"dynamic_spec": slow}, "slow.yaml")
    )
    run.until(out("events").count, "some rows")
    assert run.kill()
    assert out("events").count() < len(rows)

    bucket.put(key, content.getvalue()[:-1] + b"?")
    assert "has been replaced" in tailrace.run(tailrace.spec(document), status=1).stderr
    bucket.delete(key)
    assert "has vanished" in tailrace.run(tailrace.spec(document), status=1).stderr
    bucket.put(key, content.getvalue())
    tailrace.run(tailrace.spec(document))
    assert columns(out("events").rows(), "id", "name") == rows


def test_new_objects_are_followed_and_a_missing_bucket_is_waited_for(s3, bucket, tailrace):
    later = Bucket(s3)
    document = writing(later, reader(bucket, "in/", format="json", finite=False), format="csv")
    document["dynamic_spec"]["sinks"]["lake"] = {"max_batch_interval": "10ms"}
    bucket.put("in/1", lines(1))
    run = tailrace.start(tailrace.spec(document), flags=LISTEN)
    until_reason(tailrace, run, "bucket_missing")
    later.create()
    run.until(lambda: any(key.endswith(".csv") for key in later.listing()), "the first file")
    bucket.delete("in/1")
    bucket.put("in/2", lines(2))
    run.until(lambda: sum(key.endswith(".csv") for key in later.listing()) == 2, "the second")
    run.stop()
    files = later.download(tailrace.folder / "copy").rglob("*.csv")
    assert sorted(file.read_text() for file in files) == ["id,name\n1,n1\n", "id,name\n2,n2\n"]


def test_wrong_keys_pause_and_are_not_shown(bucket, tailrace):
    bucket.put("in.json", lines(1))
    write_lines(tailrace.folder / "in.jsonl", [{"id": 1}])
    tailrace.env["S3_SECRET"] = "hunter2"
    for document in (reading(bucket, "*.json"), writing(bucket, file_reader(schema=PEOPLE))):
        said = tailrace.run(tailrace.spec(document), flags=["--fresh"], status=1).stderr
        assert "check the resource's keys" in said
        assert "hunter2" not in said
    broken = with_lake(reading(bucket, "in.json"), bucket, access_key_id="two\nlines")
    said = tailrace.call("validate", "-f", tailrace.spec(broken), "--connect", status=1).stderr
    assert "`access_key_id` must be one line" in said


def test_tls_is_checked_and_a_public_bucket_needs_no_keys(s3, tailrace, out):
    public = Bucket(s3, "public").create()
    public.put("in.json", lines(1))
    endpoint = s3.variables["TAILRACE_TEST_S3_TLS"]
    public.resource = {"type": "s3", "endpoint": endpoint, "anonymous": True}
    spec = tailrace.spec(reading(public, "in.json"))
    assert "certificate" in tailrace.call("validate", "-f", spec, "--connect", status=1).stderr
    public.resource["ca"] = {"file": str(s3.folder / "ca.pem")}
    tailrace.run(tailrace.spec(reading(public, "in.json")))
    assert columns(out("events").rows(), "id") == [(1,)]


def test_a_worker_gives_a_spec_no_key_that_its_operator_has_not_allowed(bucket, cluster):
    bucket.put("in.json", lines(1))
    document = reading(bucket, "in.json")
    document["spec"]["sinks"]["to_events"]["path"] = str(cluster.tailrace.folder / "events")
    applying = cluster.start(workers=1).spawn("apply", "-f", cluster.tailrace.spec(document))
    applying.until(lambda: not applying.running, "its exit")
    assert "--allow-secret-env S3_SECRET" in cluster.until_state("test", "paused")["reason"]
