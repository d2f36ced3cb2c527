"""The PostgreSQL sink under `run`. connectors/tests/postgres has its fencing."""

import json
import os
import random

import pytest

from driver import SPECS, Summary
from pipelines import file_reader, kafka_reader, write_lines
from tables import Database


@pytest.fixture
def load(tailrace, database, tmp_path):
    """Runs `records` from a file into a sink with these fields."""

    def run(records, schema, status=0, reader=None, **sink):
        write_lines(tmp_path / "in.jsonl", records)
        read = file_reader(schema=schema, **(reader or {}))
        document = database.pipeline({"read": read}, {"input": "events"} | sink)
        return tailrace.run(tailrace.spec(document), status=status)

    return run


def produce(kafka, topic, records):
    """Each is a key and a value, which may be None."""
    producer = kafka.producer()
    for key, value in records:
        producer.produce(topic.name, value and json.dumps(value), key, partition=0)
    assert producer.flush(60) == 0


def assert_refused(database, column, expected):
    """`expected` gives, for each refused row's value in `column`, a part of its error."""
    found = [(row[column], error) for row, error in database.refused()]
    assert sorted(value for value, _ in found) == sorted(expected), found
    assert all(expected[value] in error for value, error in found), found


# A stream's type, a table's, a value, and the same as SQL. The first group travels by COPY.
BINARY = [
    ("bool", "boolean", True, "true"),
    ("int32", "smallint", -32768, "-32768"),
    ("int64", "integer", 2**31 - 1, "2147483647"),
    ("int64", "bigint", -(2**63), "-9223372036854775808"),
    ("uint64", "numeric(20,0)", 2**64 - 1, "18446744073709551615"),
    ("int64", "double precision", 3, "3"),
    ("float64", "double precision", 0.1, "0.1"),
    ("float64", "real", "NaN", "'NaN'"),
    ("decimal(10,2)", "numeric(10,2)", "-0.05", "-0.05"),
    ("decimal(10,5)", "numeric", "0", "0.00000"),
    ("decimal(20,9)", "numeric", "0.000000001", "0.000000001"),
    ("decimal(38,1)", "numeric", "9" * 37 + ".9", "9" * 37 + ".9"),
    ("decimal(38,38)", "numeric", "0." + "12" * 19, "0." + "12" * 19),
    ("string", "text", "é'\"\\\n\t;--", "E'é''\"\\\\\\n\\t;--'"),
    ("string", "varchar(3)", "", "''"),
    ("string", "mood", "glad", "'glad'"),
    ("string", "short", "abc", "'abc'"),
    (
        "string",
        "uuid",
        "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
        "'a0eebc999c0b4ef8bb6d6bb9bd380a11'",
    ),
    ("int64", "text", 7, "'7'"),
    ("bytes", "bytea", "AP8=", "'\\x00ff'"),
    ("date", "date", "1969-12-31", "'1969-12-31'"),
    ("timestamp", "timestamptz", "2025-03-01T01:02:03.000004+01:00", "'2025-03-01 0:2:3.000004Z'"),
    ("timestamp", "timestamp", "1999-12-31T23:59:59Z", "'1999-12-31 23:59:59'"),
    ("json", "jsonb", {"a": [1, None]}, "'{\"a\": [1, null]}'"),
    ("json", "json", "x", "'\"x\"'"),
    ({"struct": {"n": "int64"}}, "jsonb", {"n": 1}, "'{\"n\": 1}'"),
]
PARSED = [
    ("string", "inet", "10.0.0.1", "'10.0.0.1'"),
    ("string", "interval", "90 minutes", "'90 minutes'"),
    ("string", "bigint", "12", "12"),
    ("float64", "numeric(4,1)", 2.5, "2.5"),
    ({"list": "int64"}, "integer[]", [1, None], "ARRAY[1, NULL]"),
    ({"list": "string"}, "text[]", ['a,"\\}', "NULL", ""], "ARRAY['a,\"\\}', 'NULL', '']"),
    ({"list": "bytes"}, "bytea[]", ["AP8="], "ARRAY['\\x00ff'::bytea]"),
    ({"list": "timestamp"}, "timestamptz[]", [0], "ARRAY['epoch'::timestamptz]"),
    ({"list": "date"}, "date[]", [], "'{}'"),
]


@pytest.mark.parametrize(
    ("cases", "sink"),
    [(BINARY, {}), (BINARY + PARSED, {"primary_key": ["id"]})],
    ids=["append", "upsert"],
)
def test_each_type_arrives_as_sql_would_store_it(load, database, cases, sink):
    named = {f"c{index}": case for index, case in enumerate(cases)}
    database.run(f"""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE DOMAIN short AS varchar(3);
        CREATE TABLE t (id int PRIMARY KEY, {", ".join(f"{n} {c[1]}" for n, c in named.items())});
        CREATE TABLE expected (LIKE t);
        INSERT INTO expected VALUES (1, {", ".join(case[3] for case in cases)});
        INSERT INTO expected VALUES (2);
    """)
    records = [{"id": 1} | {name: case[2] for name, case in named.items()}, {"id": 2}]
    schema = {"id": "int32"} | {name: case[0] for name, case in named.items()}
    assert load(records, schema, table="t", **sink).summary == Summary(read=2, written=2)
    as_text = "SELECT r::text FROM {} AS r ORDER BY id"
    assert database.run(as_text.format("t")) == database.run(as_text.format("expected"))


def test_a_table_is_created_and_names_stay_names(load, database):
    table, column = 'T"; DROP TABLE t; --', "a'b\" c"
    database.run("CREATE TABLE t ()")
    schema = {column: "uint64", "tags": {"list": "string"}, "at": "timestamp"}
    records = [{column: 1, "tags": ["x"]}, {column: 1, "tags": ["y"], "at": 0}]
    load(records, schema, table=table, create_table=True, primary_key=[column])
    assert database.rows('"T""; DROP TABLE t; --"') == [
        {column: 1, "tags": ["y"], "at": "1970-01-01T00:00:00+00:00"}
    ]
    assert database.count("t") == 0


def test_refused_rows_are_bad_records_and_the_rest_load(load, database):
    database.run("""
        CREATE TABLE kinds (kind int PRIMARY KEY);
        INSERT INTO kinds VALUES (1);
        CREATE DOMAIN short AS varchar(3);
        CREATE TABLE t (
            id int UNIQUE, small smallint NOT NULL CHECK (small <> 13), name short,
            price numeric(3,1), kind int REFERENCES kinds DEFERRABLE INITIALLY DEFERRED, doc jsonb);
        CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE 'vetoed' USING ERRCODE = 'ZZ001'; END $$;
        CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.name = 'no')
            EXECUTE FUNCTION veto();
    """)
    bad = {
        3: ({"small": 40_000}, "out of range"),
        100: ({"small": None}, "not-null"),
        101: ({"small": 13}, "check constraint"),
        102: ({"name": "a\0b"}, "NUL"),
        250: ({"name": "long"}, "too long"),
        251: ({"name": "no"}, "vetoed"),
        400: ({"price": 100}, "overflow"),
        401: ({"doc": "\0"}, "Unicode"),
        499: ({"kind": 2}, "foreign key"),
    } | {number: ({"small": 13}, "check constraint") for number in range(300, 380)}
    records = [{"id": n, "small": 1, "kind": 1} | bad.get(n, [{}])[0] for n in range(500)]
    records.append({"id": 7, "small": 2})
    schema = dict.fromkeys(["id", "small", "kind", "price"], "int64")
    load(records, schema | {"name": "string", "doc": "json"}, table="t")
    assert database.tuples("(SELECT id, small FROM t)") == [
        (n, 1) for n in range(500) if n not in bad
    ]
    assert_refused(database, "id", {n: error for n, (_, error) in bad.items()} | {7: "duplicate"})


def test_a_steady_flow_of_refused_rows_holds_up_no_others(tailrace, database):
    # Each refusal takes so long that more have arrived by its end.
    database.run("""
        CREATE TABLE t (auction int CHECK (auction % 2 = 0 OR pg_sleep(0.01)::text <> ''))
    """)
    source = {"type": "generator", "rate": "200/s"}
    read = {"source": source, "select": {"auction": "auction"}, "output": "bids"}
    run = tailrace.start(
        tailrace.spec(database.pipeline({"read": read}, {"input": "bids", "table": "t"}))
    )
    run.until(lambda: database.count("(SELECT DISTINCT xmin::text FROM t)") >= 3, "three commits")
    assert database.count("refused") > 0


def test_a_refused_row_pauses_until_there_is_an_on_error(load, database):
    database.run("CREATE TABLE t (id int CHECK (id <> 2))")
    records = [{"id": number} for number in (1, 2, 3)]
    run = load(records, {"id": "int64"}, table="t", on_error=None, status=1)
    assert "check constraint" in run.stderr
    assert "[bad_record]" in run.stderr
    load(records, {"id": "int64"}, table="t")
    assert database.tuples("t") == [(1,), (3,)]


def test_no_row_is_blamed_for_a_sequence_that_has_run_out(load, database):
    database.run("CREATE TABLE t (n int, id int GENERATED BY DEFAULT AS IDENTITY (MAXVALUE 3))")
    records = [{"n": number} for number in range(5)]
    assert "[postgres_error]" in load(records, {"n": "int64"}, table="t", status=1).stderr
    database.run("ALTER TABLE t ALTER id SET MAXVALUE 100")
    load(records, {"n": "int64"}, table="t")
    assert database.tuples("(SELECT n FROM t)") == [(number,) for number in range(5)]


@pytest.mark.parametrize("batch", [7, 1000])
def test_changes_leave_what_applying_them_in_turn_would(tailrace, database, tmp_path, batch):
    # Rows trade the unique `seat`, and `Ann` and `ann` are one key, so sets of them often clash.
    database.run("""
        CREATE EXTENSION IF NOT EXISTS citext SCHEMA public;
        CREATE TABLE t (
            name public.citext, part int, seat int UNIQUE, body text NOT NULL, doc jsonb,
            PRIMARY KEY (name, part));
    """)
    rng, records, table = random.Random(batch), [], {}
    for number in range(400):
        name, part = rng.choice(["ann", "Ann", "bob", "cy"]), rng.randrange(3)
        key, record = (name.lower(), part), {"name": name, "part": part}
        if rng.random() < 0.2:
            records.append(record | {"gone": True})
            table.pop(key, None)
            continue
        taken = {row["seat"] for other, row in table.items() if other != key}
        seat = rng.choice([seat for seat in range(12) if seat not in taken])
        row = {"seat": seat, "body": f"b{number}", "doc": [number]}
        kept = [column for column in ("body", "doc") if key in table and rng.random() < 0.5]
        records.append(record | row | dict.fromkeys(kept, "~"))
        table[key] = row | {column: table[key][column] for column in kept}

    write_lines(tmp_path / "in.jsonl", records)
    schema = {"name": "string", "part": "int32", "seat": "int32", "body": "string", "doc": "json"}
    sink = {"input": "events", "table": "t", "primary_key": ["part", "name"], "on_error": None}
    document = database.pipeline(
        {"read": file_reader(schema=schema | {"gone": "bool"})},
        sink | {"delete_when": "gone", "keep_when_equal": "~"},
    )
    limit = {"max_batch_rows": batch}
    document["dynamic_spec"] = {"computations": {"read": limit}, "sinks": {"load": limit}}
    tailrace.run(tailrace.spec(document))
    assert database.tuples("(SELECT lower(name::text), part, seat, body, doc FROM t)") == sorted(
        (*key, *row.values()) for key, row in table.items()
    )


def test_a_partitioned_table_takes_the_rows_that_it_has_a_partition_for(load, database):
    database.run("""
        CREATE TABLE t (id int, note text DEFAULT 'none') PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
    """)
    records = [{"id": 1, "note": "a"}, {"id": 25}, {"id": 11}]
    load(records, {"id": "int64", "note": "string"}, table="t", default_when_null=["note"])
    assert (database.tuples("low"), database.tuples("high")) == ([(1, "a")], [(11, "none")])
    assert_refused(database, "id", {25: "no partition"})


def test_a_tombstone_deletes_though_other_columns_are_required(tailrace, database, kafka):
    database.run("CREATE TABLE t (id bigint PRIMARY KEY, name text NOT NULL)")
    database.run("INSERT INTO t VALUES (1, 'stored'), (4, 'untouched')")
    topic = kafka.topic("changes")
    changes = [("1", None), ("2", {"name": "a"}), ("2", None), ("3", None), ("3", {"name": "b"})]
    produce(kafka, topic, [*changes, (None, {"name": "keyless"})])
    schema = {
        "id": {"type": "string", "metadata": "key"},
        "name": {"type": "string", "required": True},
        "gone": {"type": "bool", "metadata": "tombstone"},
    }
    read = kafka_reader(topic, {"schema": schema, "finite": True})
    sink = {"input": "events", "table": "t", "upsert": True, "delete_when": "gone"}
    tailrace.run(tailrace.spec(database.pipeline({"read": read}, sink, kafka=kafka)))
    assert database.tuples("t") == [(3, "b"), (4, "untouched")]
    assert_refused(database, "name", {"keyless": "`id` is null"})


def test_a_table_that_does_not_fit_is_explained_before_any_row(tailrace, load, database):
    database.run('CREATE TABLE t (id int, "userId" int, at date, needed text NOT NULL)')
    schema = {"id": "int64", "userid": "int64", "at": "bool"}
    run = load([{"id": 1}], schema, table="t", primary_key=["id"], status=1)
    checked = tailrace.call("validate", "-f", "pipeline.yaml", "--connect", status=1)
    for words in ("did you mean `userId`", "`at` is date", "`needed` is NOT NULL", "unique index"):
        assert words in run.stderr
        assert words in checked.stderr
    assert "[table_mismatch]" in run.stderr
    assert "[table_not_found]" in load([{"id": 1}], schema, table="u", status=1).stderr


def test_the_example_borrows_its_schema_and_keeps_it_for_a_replay(tailrace, database, kafka):
    database.run("""
        CREATE TABLE orders (
            id bigint PRIMARY KEY, total numeric(8,2), tags text[],
            state text NOT NULL DEFAULT 'new', doubled bigint GENERATED ALWAYS AS (id * 2) STORED)
    """)
    topic = kafka.topic("orders")
    topic.write([{"id": 1, "total": 9.99, "tags": ["a"]}, {"id": 2, "state": "paid"}])
    resources = {"kafka": kafka.resource, "db": database.resource | {"password": None}}
    read = {"source": {"topic": topic.name}}
    overlay = tailrace.spec({"spec": {"resources": resources, "computations": {"read": read}}})
    files = [SPECS / "orders-table.yaml", overlay]
    tailrace.call("validate", "-f", files[0], "-f", files[1], "--connect")
    run = tailrace.start(*files)
    run.until(lambda: database.count("orders") == 2, "the rows")
    run.kill()

    database.run("ALTER TABLE orders ADD note text")
    for number in (3, 4):
        topic.write([{"id": number, "note": "seen"}])
        run = tailrace.start(*files)
        run.until(lambda n=number: database.count("orders") == n, "the next row")
        run.stop()
    assert database.tuples("orders") == [
        (1, 9.99, ["a"], "new", 2, None),
        (2, None, None, "paid", 4, None),
        (3, None, None, "new", 6, None),
        (4, None, None, "new", 8, "seen"),
    ]


def test_rows_find_their_tables_and_follow_changes_to_them(tailrace, database, kafka):
    database.run("""
        CREATE TABLE t_users (id int PRIMARY KEY, name text, plan text DEFAULT 'free');
        CREATE TABLE t_visits (id serial, who int REFERENCES t_users, score int);
        CREATE TABLE secrets (id int);
    """)
    topic = kafka.topic("rows")
    schema = {"name": {"type": "string", "metadata": "key"}, "row": "string"}
    sink = {"input": "events", "table_from": "name", "row_from": "row"}
    document = database.pipeline(
        {"read": kafka_reader(topic, {"schema": schema, "format": "raw"})},
        sink | {"allow_tables": ["t_*", "tailrace_*"]},
        kafka=kafka,
    )
    hostile = 't_"; DROP TABLE secrets; --'
    refused = {
        "secrets": "allow_tables",
        "t_later": "no table",
        "tailrace_progress": "no table",
        hostile: "no table",
        "t_" + "x" * 62: "63 bytes",
        "t_users": "column `id`",
    }
    rows = [
        ("t_visits", {"score": 1}),
        ("t_users", {"id": 1, "name": "Ann", "other": []}),
        ("t_users", {"id": 2, "plan": None}),
        ("t_visits", {"who": 1, "score": 2}),
    ]
    produce(kafka, topic, [(name, {"id": "x"}) for name in refused] + rows)
    run = tailrace.start(tailrace.spec(document))
    run.until(lambda: database.count("t_visits") == 2, "the rows")

    # A `real` is as wide as an `int`, so only the description can tell them apart.
    database.run("""
        ALTER TABLE t_visits ALTER score TYPE real, ADD page text;
        CREATE TABLE t_later (at date);
    """)
    later = [("t_visits", {"score": 3, "page": "/"}), ("t_later", {"at": "2025-01-02"})]
    produce(kafka, topic, later)
    run.until(lambda: database.count("t_later") == 1, "the later rows")
    run.stop()
    assert database.tuples("t_users") == [(1, "Ann", "free"), (2, None, None)]
    assert database.tuples("(SELECT score, who, page FROM t_visits)") == [
        (1, None, None),
        (2, 1, None),
        (3, None, "/"),
    ]
    assert database.count("secrets") == 0
    assert_refused(database, "name", refused)


def test_each_routed_table_is_upserted_by_its_own_key(load, database):
    database.run("""
        CREATE TABLE a (id int PRIMARY KEY, name text NOT NULL);
        CREATE TABLE b (x text, y int, n int, PRIMARY KEY (x, y));
        CREATE TABLE keyless (id int);
        INSERT INTO a VALUES (1, 'old'), (2, 'old');
    """)
    records = [
        {"to": "a", "doc": {"id": 1, "name": "new"}},
        {"to": "a", "doc": {"id": 2}, "gone": True},
        {"to": "keyless", "doc": {"id": 1}},
        *({"to": "b", "doc": {"x": "k", "y": n % 2, "n": n}} for n in range(4)),
    ]
    sink = {"table_from": "to", "row_from": "doc", "upsert": True, "delete_when": "gone"}
    load(records, {"to": "string", "doc": "json", "gone": "bool"}, **sink)
    assert database.tuples("a") == [(1, "new")]
    assert database.tuples("b") == [("k", 0, 2), ("k", 1, 3)]
    assert_refused(database, "to", {"keyless": "no primary key"})


def test_an_order_and_its_lines_are_written_in_one_transaction(tailrace, database, tmp_path):
    database.run("""
        CREATE TABLE orders (id int PRIMARY KEY CHECK (id <> 13), tx int8 DEFAULT txid_current());
        CREATE TABLE lines (of int REFERENCES orders, sku text, tx int8 DEFAULT txid_current());
    """)
    # Some have more lines than a batch has rows.
    skus = {n: [f"s{line:02}" for line in range(n % 12)] for n in range(100)}
    write_lines(tmp_path / "in.jsonl", [{"id": n, "sku": own} for n, own in skus.items()])
    lines = {"unnest": "sku", "select": {"of": "id", "sku": "sku"}}
    computations = {
        "read": file_reader(schema={"id": "int64", "sku": {"list": "string"}}),
        "line": {"input": "events", "output": "lines"} | lines,
        "order": {"input": "events", "select": {"id": "id"}, "output": "orders"},
    }
    tables = [{"input": "orders", "table": "orders"}, {"input": "lines", "table": "lines"}]
    document = database.pipeline(computations, {"tables": tables})
    limit = {"max_batch_rows": 9}
    document["dynamic_spec"] = {"computations": {"read": limit}, "sinks": {"load": limit}}
    tailrace.run(tailrace.spec(document))
    together = "(SELECT id, sku FROM orders JOIN lines ON of = id AND orders.tx = lines.tx)"
    assert database.tuples(together) == [(n, sku) for n in skus if n != 13 for sku in skus[n]]
    assert database.count("orders") == 99
    assert database.count("(SELECT DISTINCT tx FROM orders)") > 1
    assert [row for row, _ in database.refused()] == [
        {"orders": None, "lines": {"of": 13, "sku": "s00"}},
        {"orders": {"id": 13}, "lines": None},
    ]


def test_a_dropped_table_or_database_cancels_and_progress_is_kept(cluster, database, kafka):
    name = database.schema
    database.run(f"CREATE DATABASE {name}")
    own = Database(f"{database.url.rpartition('/')[0]}/{name}")
    topic = kafka.topic("rows")
    sink = {"input": "events", "table": "t", "create_table": True, "on_error": None}
    read = kafka_reader(topic, {"schema": {"id": "int64"}})
    cluster.start(workers=1).apply(own.pipeline({"read": read}, sink, kafka=kafka))

    def loads(number):
        cluster.until(lambda: own.run("SELECT to_regclass('t')"), "the table")
        cluster.until(lambda: own.count(f"(SELECT FROM t WHERE id = {number})"), f"row {number}")

    def is_cancelled(code):
        def says_so(status):
            jobs = [(job["state"], job["reason_code"]) for job in status["jobs"]]
            return status["state"] == "paused" and jobs == [("cancelled", code)]

        cluster.until_status("test", says_so, code)

    topic.write([{"id": 1}])
    loads(1)
    own.run("DROP TABLE t")
    topic.write([{"id": 2}])
    is_cancelled("table_dropped")
    own.run("CREATE TABLE t (id bigint)")
    cluster.call("resume", "test")
    loads(2)

    database.run(f"""
        ALTER DATABASE {name} ALLOW_CONNECTIONS false;
        SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}';
        ALTER DATABASE {name} RENAME TO {name}_away;
    """)
    topic.write([{"id": 3}])
    is_cancelled("database_dropped")
    database.run(f"ALTER DATABASE {name}_away RENAME TO {name}")
    database.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    cluster.call("resume", "test")
    loads(3)
    assert own.tuples("t") == [(2,), (3,)]


def test_a_row_that_a_policy_forbids_is_bad_and_a_view_is_refused(tailrace, load, database):
    database.run("""
        CREATE TABLE t (id int);
        CREATE VIEW v AS TABLE t;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY odd ON t USING (true) WITH CHECK (id % 2 = 1);
    """)
    load([{"id": 1}, {"id": 2}, {"id": 3}], {"id": "int64"}, table="t")
    assert database.tuples("t") == [(1,), (3,)]
    assert_refused(database, "id", {2: "row-level security"})

    overlay = tailrace.spec({"spec": {"sinks": {"load": {"table": "v"}}}}, "overlay.yaml")
    checked = tailrace.call("validate", "--connect", "-f", "pipeline.yaml", "-f", overlay, status=1)
    assert "no table `v`" in checked.stderr


def test_tls_and_passwords_are_checked(tailrace, load, database):
    folder, (_, address) = os.environ["TAILRACE_TEST_POSTGRES_DIR"], database.url.split("@")
    files = f"sslrootcert={folder}/ca.pem&sslcert={folder}/client.pem&sslkey={folder}/client.key"
    database.resource["url"] = f"postgres://client@{address}?schema={database.schema}&{files}"
    load([{"id": 1}], {"id": "int64"}, table="t", create_table=True)

    def check(status, query="", **fields):
        resource = {"url": f"postgres://tailrace@{address}?schema={database.schema}{query}"}
        overlay = tailrace.spec({"spec": {"resources": {"db": resource | fields}}}, "overlay.yaml")
        arguments = ["validate", "--connect", "-f", "pipeline.yaml", "-f", overlay]
        return tailrace.call(*arguments, status=status).stderr

    assert "UnknownIssuer" in check(1, "&sslmode=verify-full")
    tailrace.env["SECRET"] = "hunter2"
    refusal = check(1, password={"env": "SECRET"})
    assert "authentication failed" in refusal
    assert "hunter2" not in refusal
    tailrace.env["SECRET"] = "tailrace-secret"
    # The tables are the other user's.
    assert "permission denied" in check(1, password={"env": "SECRET"})
