"""A workload is a folder: its input and its answer for DuckDB, and its job for each engine.

input.sql      the events, in order, from the variables `events`, `keys` and `windows`
answer.sql     the expected rows, from the view `input`
output.sql     the same columns, from the view `output` of each record's `number`, `key` and `value`
tailrace.yaml  Tailrace's job

The other files are the jobs of the engines that run it. Several workloads share `bids.sql` as their
input, `windows.sql` as their output, and `windows.flink.sql` as Flink's tables.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

import duckdb

FOLDER = Path(__file__).parent


class Span(NamedTuple):
    """The steady part of a run, as counts of rows written, and the events that it stands for."""

    first_row: int
    last_row: int
    events: float


class Workload:
    name: ClassVar[str]
    default_events: ClassVar[int]
    default_keys: ClassVar[int]
    message_key: ClassVar[str] = "NULL"
    """An expression for each input record's key."""
    shared: ClassVar[dict[str, str]] = {}
    """The files that it has in common with others."""
    last_message: tuple[str, str] | None = None
    """It ends each input partition. Results with its key are ignored."""

    def __init__(self, events: int, keys: int, windows: int) -> None:
        self.folder = FOLDER / self.name
        self.events = events
        self.input = (self._sql("input"), events, keys, windows)
        """Workloads with the same can share a topic."""
        self._db = duckdb.connect()
        self._db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        for variable, value in {"events": events, "keys": keys, "windows": windows}.items():
            self._db.execute(f"SET VARIABLE {variable} = {value}::BIGINT")
        self._db.execute(f"CREATE VIEW input AS {self._sql('input')}")

    def steady_span(self) -> Span | None:
        return None

    def messages(self) -> Iterator[tuple[str | None, str]]:
        """Keys and values."""
        result = self._db.execute(f"SELECT {self.message_key}, to_json(input) FROM input")
        while rows := result.fetchmany(100_000):
            yield from rows

    def mean_message_size(self) -> float:
        return self._number(
            "SELECT avg(strlen(to_json(input))) FROM (FROM input LIMIT 10000) input"
        )

    def differences(self, output: Path, conflated: bool = False) -> tuple[int, int]:
        """How many of the answer's rows `output` lacks, and how many others it has."""
        columns = {"number": "BIGINT", "key": "VARCHAR", "value": "JSON"}
        records = self._db.read_json(str(output), format="newline_delimited", columns=columns)
        if self.last_message:
            records = records.filter(f"(value ->> 'auction') <> '{self.last_message[0]}'")
        records.create_view("output")
        self._db.execute(f"CREATE TABLE IF NOT EXISTS answer AS {self._sql('answer')}")
        self._db.execute(f"CREATE OR REPLACE TABLE actual AS {self._sql('output')}")
        owed = self._final_rows() if conflated else "FROM answer"
        return (
            int(self._number(f"SELECT count(*) FROM (({owed}) EXCEPT ALL FROM actual)")),
            int(self._number("SELECT count(*) FROM (FROM actual EXCEPT ALL FROM answer)")),
        )

    def _final_rows(self) -> str:
        """A query for the rows of the answer that no later row replaces."""
        return "FROM answer"

    def _sql(self, name: str) -> str:
        path = FOLDER / self.shared[name] if name in self.shared else self.folder / f"{name}.sql"
        return path.read_text()

    def _number(self, query: str) -> float:
        [(number,)] = self._db.sql(query).fetchall()
        return float(number)


class Bids(Workload):
    default_events = 10_000_000
    default_keys = 1_000_000
    # Kafka Streams then needs no repartition topic.
    message_key = "auction::VARCHAR"
    shared: ClassVar[dict[str, str]] = {"input": "bids.sql"}

    def __init__(self, events: int, keys: int, windows: int) -> None:
        super().__init__(events, keys, windows)
        # Kafka Streams knows no end of input, and closes a window only for a later event.
        ts = 1735689600000 + 60_000 * windows + 32_000
        bid = {"auction": -1, "bidder": 0, "price": 0, "channel": "", "ts": ts}
        self.last_message = ("-1", json.dumps(bid))


class Filter(Bids):
    name = "filter"


class RunningAggregate(Bids):
    name = "running-aggregate"


class Windows(Bids):
    shared: ClassVar[dict[str, str]] = Bids.shared | {"output": "windows.sql"}


class Tumbling(Windows):
    name = "tumbling"


class Hopping(Windows):
    name = "hopping"


class Session(Windows):
    name = "session"


class RunningSum(Workload):
    name = "running-sum"
    default_events = 8_000_000
    default_keys = 100_000
    # A key then stays in one partition, so its order, and with it every running total, is fixed.
    message_key = "key::VARCHAR"

    def steady_span(self) -> Span:
        """The second half."""
        return Span(self.events // 2, self.events, self.events - self.events // 2)

    def _final_rows(self) -> str:
        return "SELECT message_key, key, max(total) FROM answer GROUP BY ALL"


class LargeState(RunningSum):
    name = "large-state"
    default_events = 30_000_000
    default_keys = 20_000_000
    message_key = "key"

    def differences(self, output: Path, conflated: bool = False) -> tuple[int, int]:
        """Every engine may leave out a result that a later one replaces."""
        return super().differences(output, conflated=True)
