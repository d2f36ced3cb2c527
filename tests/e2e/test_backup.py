"""The steps of docs/backup.md, with PostgreSQL's own tools."""

import subprocess
from pathlib import Path

from cluster import Cluster
from pipelines import columns, event, kafka_reader, pipeline, timed, totals
from topics import Kafka


def test_a_current_backup_goes_on_and_an_old_one_is_noticed(
    cluster: Cluster, kafka: Kafka, tmp_path: Path
) -> None:
    database, dump = cluster.store.split("?")[0], tmp_path / "tailrace.dump"
    events, results = kafka.topic("events"), kafka.topic("results")
    name = kafka.unique("backup")
    sinks = {
        "out": {"type": "kafka", "input": "totals", "resource": "kafka", "topic": results.name}
    }
    computations = {"read": kafka_reader(events, **timed("0s")), "total": totals({"size": "10s"})}
    tuning = {"total": {"partitions": 1}}
    cluster.start(controllers=1, workers=1)
    servers = [*cluster.workers.values(), *cluster.controllers]

    def restore() -> None:
        for server in servers:
            server.stop()
        flags = ["--clean", "--if-exists", "--single-transaction", "--no-owner"]
        subprocess.run(["pg_restore", *flags, "--dbname", database, dump], check=True)
        for server in servers:
            server.start()
        cluster.until_joined(*cluster.workers)

    # The second window is open in the backup, with 5 in it.
    events.write([event(1, 0, v=3), event(1, 11, v=5)])
    cluster.apply(pipeline(computations, [], name=name, kafka=kafka, sinks=sinks, tuning=tuning))
    cluster.until(results.count, "the first window")
    cluster.call("stop", name)
    flags = ["--format=custom", f"--schema={cluster.namespace}", f"--file={dump}"]
    subprocess.run(["pg_dump", *flags, database], check=True)
    cluster.call("delete", name)

    restore()
    events.write([event(1, 12, v=7), event(1, 21)])
    cluster.call("start", name)
    cluster.until(lambda: results.count() == 2, "the second window")
    cluster.call("stop", name)
    assert columns(results.rows(), "n", "total") == [(1, 3), (2, 12)]

    restore()
    cluster.spawn("start", name)
    assert cluster.until_state(name, "paused")["reason_code"] == "store_behind"
    assert columns(results.rows(), "n", "total") == [(1, 3), (2, 12)]
