"""Tables hold each row once, whatever befalls the cluster that loads them."""

import json
from collections import Counter, defaultdict

from cluster import placement
from feed import Feed
from pipelines import kafka_reader
from tables import Database
from topics import Kafka

TABLES = """
    CREATE TABLE payments (id bigint, cents numeric(12,2) CHECK (cents >= 0));
    CREATE TABLE clicks (id bigint, url text, tags text[]);
    CREATE TABLE balances (account int PRIMARY KEY, id bigint);
"""


class RowFeed(Feed):
    """Records for each table, and what the tables must come to hold."""

    def __init__(self, kafka, topic):
        super().__init__(kafka, topic)
        self.sent = 0
        self.expected = defaultdict(list)
        self.balances = {}

    def _run(self):
        while not self._ending.wait(0.05):
            for number in range(self.sent, self.sent + 20):
                self._send(number)
            self.sent += 20
            self._producer.poll(0)

    def _send(self, number):
        partition = number // 2 % self._topic.partitions
        if number % 2:
            table, row = "clicks", {"id": number, "url": f"/{number}", "tags": ["a", str(number)]}
        else:
            table, row = "payments", {"id": number, "cents": -1 if number % 202 == 0 else number}
        self.expected["refused" if row.get("cents") == -1 else table].append(tuple(row.values()))
        record = {"name": table, "row": row, "id": number}
        # An account is in one partition for ever, so its changes have an order.
        account = partition * 10 + number % 7
        self.balances[account] = number
        value = json.dumps(record | {"account": account})
        self._producer.produce(self._topic.name, value, partition=partition)


def test_every_table_holds_each_row_once(cluster, own_service):
    broker, postgres = own_service("kafka"), own_service("postgres")
    kafka, database = Kafka(broker.url), Database(postgres.url)
    database.run(TABLES)
    topic = kafka.topic("rows", partitions=3)
    schema = {"name": "string", "row": "json", "id": "int64", "account": "int32"}
    computations = {
        "read": kafka_reader(topic, {"schema": schema}),
        "row": {"input": "events", "select": {"name": "name", "doc": '"row"'}, "output": "rows"},
        "last": {"input": "events", "select": {"account": "account", "id": "id"}, "output": "last"},
    }
    tables = [
        {"input": "rows", "table_from": "name", "row_from": "doc", "allow_tables": ["*s"]},
        {"input": "last", "table": "balances", "primary_key": ["account"]},
    ]
    document = database.pipeline(computations, {"tables": tables}, kafka=kafka)

    def set_concurrency(jobs):
        document["dynamic_spec"]["computations"] = {"read": {"desired_concurrency": jobs}}
        cluster.apply(document)
        cluster.until_status("test", lambda s: s["healthy"] and len(s["jobs"]) == jobs, "its jobs")

    def flows(when):
        fresh = f"(SELECT FROM balances WHERE id > {feed.sent} GROUP BY account / 10)"
        cluster.until(lambda: database.count(fresh) == topic.partitions, f"new rows {when}")

    def busy_worker():
        return cluster.workers[min(placement(cluster.until_healthy("test")).values())]

    def freeze_in_a_transaction(worker):
        """Each of the three jobs has locked its progress by the time that it waits for a table."""
        with database.locking("balances"):
            waiting = "(SELECT FROM pg_locks WHERE NOT granted AND relation = 'balances'::regclass)"
            cluster.until(lambda: database.count(waiting) == 3, "every job being in a transaction")
            worker.freeze()

    cluster.start(workers=2)
    set_concurrency(3)
    with RowFeed(kafka, topic) as feed:
        flows("at first")
        worker = busy_worker()
        freeze_in_a_transaction(worker)
        flows("while a worker was frozen")
        worker.thaw()
        cluster.until_joined(worker.name)

        feed.add_partitions(kafka, 5)
        flows("after partitions were added")
        set_concurrency(2)
        worker = busy_worker()
        worker.kill()
        flows("after a worker was killed")
        worker.start()

        postgres.stop()
        broker.stop()
        cluster.until_status(
            "test",
            lambda status: any("unavailable" in job["reason_code"] for job in status["jobs"]),
            "a job saying what it waits for",
        )
        postgres.start()
        broker.start()
        flows("after PostgreSQL and Kafka were restarted")
        set_concurrency(4)
        flows("after the concurrency changed")

    def has_all():
        return sum(map(database.count, feed.expected)) >= feed.sent

    cluster.until(has_all, "every row")
    cluster.call("stop", "test")
    assert database.tuples("payments") == feed.expected["payments"]
    assert database.tuples("clicks") == feed.expected["clicks"]
    assert dict(database.tuples("balances")) == feed.balances
    refused = sorted(tuple(row["rows"]["doc"].values()) for row, _ in database.refused())
    assert refused == feed.expected["refused"]


def test_rows_arrive_once_through_planned_changes_and_again_when_asked(cluster, database, kafka):
    database.run("""
        CREATE TABLE bids (id bigint, auction bigint);
        CREATE TABLE totals (auction bigint PRIMARY KEY, n bigint);
    """)
    topic = kafka.topic("bids", partitions=2)
    count = {"group_by": ["auction"], "aggregate": {"n": "count(*)"}}
    computations = {
        "read": kafka_reader(topic, {"schema": None}),
        "count": {"input": "events", "output": "totals"} | count,
    }
    sink = {"input": "events", "table": "bids", "on_error": None}
    document = database.pipeline(computations, sink, kafka=kafka)
    sinks = document["spec"]["sinks"]
    sinks["totals"] = sinks["load"] | {"input": "totals", "table": "totals", "upsert": True}
    tuning = {"partitions": 2, "standbys": 1}
    document["dynamic_spec"]["computations"] = {"count": tuning}

    def flows(when):
        fresh = f"(SELECT FROM bids WHERE id > {len(feed.bids)})"
        cluster.until(lambda: database.count(fresh), f"new rows {when}")

    def holds(copies):
        cluster.until(lambda: database.count("bids") >= copies * len(feed.bids), "every row")
        cluster.call("stop", "test")
        expected = [(bid["id"], bid["auction"]) for bid in feed.bids]
        assert database.tuples("bids") == sorted(expected * copies)

    cluster.start(workers=2).apply(document)
    with Feed(kafka, topic, rate=200) as feed:
        flows("at first")
        tuning["partitions"] = 3
        cluster.apply(document)
        flows("after a rescaling")
        cluster.workers["w1"].stop()
        flows("after a hand-over")
        computations["read"]["where"] = "id >= 0"
        cluster.call("shadow", "-f", cluster.tailrace.spec(document))
        flows("beside a shadow")
        cluster.call("promote", "test")
        flows("after a promotion")
        cluster.call("shadow", "--remove", "test")
    holds(1)
    assert dict(database.tuples("totals")) == Counter(bid["auction"] for bid in feed.bids)

    cluster.call("offsets", "test", "set", "earliest")
    cluster.call("start", "test")
    holds(2)
    cluster.call("delete", "test")
    cluster.apply(document)
    holds(3)
