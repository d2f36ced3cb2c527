"""Stands in for the worker: it keeps state and timers, and runs the server's own exchanges."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa

from .. import _objects
from .._arrow import Columns, write_table
from .._companion import Companion
from .._errors import Unfit, shown
from .._exchange import Exchange
from .._inputs import Row, Timer
from .._outputs import Rows, Stream
from .._proto import companion_pb2 as wire
from .._times import CLOCKS, HIGHEST, LOWEST, to_micros
from .._values import Encoder, decode
from ._schemas import Schema, arrow_schema

# So that a timer which always sets another fails a test, and does not hang it.
_MOST_ROUNDS = 100_000


class FunctionError(Exception):
    """The function raised on its last try, or did what the worker refuses."""


class BadRecord(NamedTuple):
    """What a function rejected: a row as it was sent, or a timer."""

    record: Mapping[str, Any] | Timer
    reason: str


class _Sent(NamedTuple):
    row: Mapping[str, Any]
    key: str
    event_time: int
    position: int


class _GenerousLink:
    def __init__(self) -> None:
        self.granted: Counter[str] = Counter()

    def tell(self, retry: wire.Retry) -> Future[None]:
        told: Future[None] = Future()
        told.set_result(None)
        return told

    def ask(self, request: wire.QuotaRequest) -> Future[int]:
        self.granted[request.throttler] += request.at_least
        answer: Future[int] = Future()
        answer.set_result(request.at_least)
        return answer


class Harness:
    """Runs one function of a companion. Time stands still until `advance` or `finish`.

    `inputs` and `outputs` map streams to schemas, written as in a spec. `event_time` names the
    inputs' event-time column. `objects` stands in for what `per_process` functions would make.
    """

    def __init__(
        self,
        companion: Companion,
        function: str,
        *,
        inputs: Mapping[str, Schema],
        outputs: Mapping[str, Schema],
        group_by: Sequence[str] = (),
        event_time: str | None = None,
        swift: bool = False,
        shadow: bool = False,
        parameters: Mapping[str, Any] | None = None,
        throttlers: Sequence[str] = (),
        objects: _objects.Objects | None = None,
        tries: int = 1,
    ) -> None:
        self.parameters = dict(parameters or {})
        """Change these between calls, as a dynamic spec would."""
        self.rejected: list[BadRecord] = []

        self._functions = companion._functions()
        self._objects = _objects.make(companion._per_process, objects or {})
        self._inputs = {
            name: Stream(function, name, arrow_schema(columns)) for name, columns in inputs.items()
        }
        for name, columns in inputs.items():
            for column in [*group_by, *filter(None, [event_time])]:
                if column not in columns:
                    raise ValueError(f"the input {name!r} has no column {column!r}")
        any_input = next(iter(inputs.values()))
        key_schema = arrow_schema({name: any_input[name] for name in group_by})
        self._key_stream = Stream(function, "key", key_schema)
        self._event_time = event_time
        self._function = wire.Function(
            name=function,
            pipeline="test",
            computation=function,
            swift=swift,
            shadow=shadow,
            throttlers=throttlers,
        )
        for name, columns in outputs.items():
            empty = pa.Table.from_batches([], arrow_schema(columns))
            self._function.outputs.add(name=name, schema=write_table(empty))
        self._limits = wire.Limits(time_micros=HIGHEST, output_bytes=HIGHEST, tries=tries)
        self._link = _GenerousLink()

        self._now = {wire.CLOCK_EVENT: LOWEST, wire.CLOCK_SYSTEM: LOWEST, wire.CLOCK_WALL: LOWEST}
        self._positions = 0
        self._keys: dict[str, Mapping[str, Any]] = {}
        self._states: dict[str, bytes] = {}
        # Each timer's event time, by its time, clock, tag and key.
        self._timers: dict[tuple[int, wire.Clock, str, str], int] = {}
        self._outputs: dict[str, list[dict[str, Any]]] = {name: [] for name in outputs}

    def send(self, stream: str, *rows: Mapping[str, Any]) -> None:
        """Handles the rows as one batch, then fires any timers that are due.

        Their system time is the wall clock, which starts in 1970.
        """
        if stream not in self._inputs:
            raise ValueError(f"there is no input {stream!r}; there are: {', '.join(self._inputs)}")
        _table(self._inputs[stream], rows)
        waiting = []
        for row in rows:
            at = _micros(row.get(self._event_time)) if self._event_time else self._wall()
            key = self._key_of({name: row.get(name) for name in self._key_stream.names})
            waiting.append(_Sent(row, key, at, self._positions))
            self._positions += 1
        self._settle(stream, waiting)

    def advance(
        self,
        event: datetime | None = None,
        *,
        system: datetime | None = None,
        wall: datetime | None = None,
    ) -> None:
        """Moves the event watermark, the system watermark or the wall clock, and fires timers."""
        for clock, to in zip(CLOCKS.values(), (event, system, wall), strict=True):
            if to is not None:
                if _micros(to) < self._now[clock]:
                    raise ValueError(f"time does not go back, and it is already past {to}")
                self._now[clock] = _micros(to)
        self._settle("", [])

    def finish(self) -> None:
        """Ends every input, as a finite run does, which fires the timers of every clock."""
        self._now = dict.fromkeys(self._now, HIGHEST)
        self._settle("", [])

    def take(self, stream: str) -> list[dict[str, Any]]:
        """The rows emitted to an output since they were last taken."""
        rows, self._outputs[stream] = self._outputs[stream], []
        return rows

    def state(self, /, **key: Any) -> dict[str, Any]:
        """A copy of the state of the key with these `group_by` values."""
        state: dict[str, Any] = decode(self._states.get(self._key_of(key), b""))
        return state

    def timers(self, /, **key: Any) -> list[Timer]:
        """That key's pending timers, in time order."""
        wanted = self._key_of(key)
        return [
            Timer(wire.Timer(at=at, clock=clock, tag=tag, event_time=event_time))
            for (at, clock, tag, owner), event_time in sorted(self._timers.items())
            if owner == wanted
        ]

    @property
    def keys(self) -> list[dict[str, Any]]:
        """The keys that have state or timers. Those that stay here for ever are a leak."""
        live = self._states.keys() | {key for *_, key in self._timers}
        return [dict(columns) for key, columns in self._keys.items() if key in live]

    @property
    def quota_taken(self) -> dict[str, int]:
        return dict(self._link.granted)

    def _wall(self) -> int:
        return 0 if self._now[wire.CLOCK_WALL] == LOWEST else self._now[wire.CLOCK_WALL]

    def _key_of(self, columns: Mapping[str, Any]) -> str:
        if columns.keys() != self._key_stream.names:
            raise ValueError(f"a key has exactly the columns {self._key_stream.schema.names}")
        # As the columns hold it, so that two spellings of one value are one key.
        rows = Rows(self._key_stream)
        rows.add(columns, 0)
        key = repr(rows.cells)
        self._keys.setdefault(key, columns)
        return key

    def _settle(self, stream: str, waiting: list[_Sent]) -> None:
        for _ in range(_MOST_ROUNDS):
            due = sorted(timer for timer in self._timers if timer[0] <= self._now[timer[1]])
            if not due and not waiting:
                return
            waiting = self._exchange(stream, waiting, due)
        raise FunctionError(f"timers were still setting due timers after {_MOST_ROUNDS:,} rounds")

    def _exchange(
        self, stream: str, sent: list[_Sent], due: list[tuple[int, wire.Clock, str, str]]
    ) -> list[_Sent]:
        """Returns the messages that must be sent again."""
        key_of_cause = [message.key for message in sent] + [key for *_, key in due]
        places = {key: place for place, key in enumerate(dict.fromkeys(key_of_cause))}
        work = self._work(stream, sent, places)
        for timer in due:
            at, clock, tag, key = timer
            stamp = self._timers[timer]
            work.timers.add(key=places[key], clock=clock, at=at, tag=tag, event_time=stamp)

        response = Exchange(self._functions, self._objects, work, self._link).run()
        if response.HasField("failure"):
            raise FunctionError(response.failure.error)
        outcome = response.outcome

        self._commit_outputs(outcome.outputs, len(sent))
        keys = list(places)
        for place, state in zip(outcome.changed_keys, outcome.states, strict=True):
            self._states[keys[place]] = state
            if not state:
                del self._states[keys[place]]
        stamps = [message.event_time for message in sent] + [self._timers[timer] for timer in due]
        for place in outcome.timers_done:
            del self._timers[due[place]]
        for change in outcome.timer_changes:
            self._change_timer(change, key_of_cause[change.cause], stamps[change.cause])

        records: list[Mapping[str, Any] | Timer] = [message.row for message in sent]
        records += map(Timer, work.timers)
        for rejection in outcome.rejections:
            if rejection.raised:
                raise FunctionError(f"on {records[rejection.cause]!r}:\n{rejection.error}")
            self.rejected.append(BadRecord(records[rejection.cause], rejection.error))
        rejected = {rejection.cause for rejection in outcome.rejections}
        return [sent[i] for i in range(outcome.messages_done, len(sent)) if i not in rejected]

    def _work(self, stream: str, sent: list[_Sent], places: dict[str, int]) -> wire.Work:
        work = wire.Work(
            function=self._function,
            limits=self._limits,
            event_watermark=LOWEST,
            system_watermark=LOWEST,
        )
        work.function.parameters = Encoder("parameter").encode(self.parameters)
        if sent:
            event_times = [message.event_time for message in sent]
            batch = wire.Batch(
                stream=stream,
                rows=_table(self._inputs[stream], [message.row for message in sent]),
                event_times=event_times,
                system_times=[self._wall()] * len(sent),
                alignment_times=[self._wall()] * len(sent),
                stabilized_event_times=event_times,
                origins=["test"],
                origin_of=[0] * len(sent),
                positions=[message.position for message in sent],
                indexes=[0] * len(sent),
            )
            work.batch.CopyFrom(batch)
        if not self._function.swift:
            work.event_watermark = self._now[wire.CLOCK_EVENT]
            work.system_watermark = self._now[wire.CLOCK_SYSTEM]
            work.batch.keys.extend(places[message.key] for message in sent)
            work.states.extend(self._states.get(key, b"") for key in places)
            if self._key_stream.names:
                work.keys = _table(self._key_stream, [self._keys[key] for key in places])
        return work

    def _commit_outputs(self, outputs: Iterable[wire.Output], messages: int) -> None:
        """A row's cause gives it its place. Timers are numbered after messages, but come first."""
        emitted: list[tuple[int, str, dict[str, Any]]] = []
        for output in outputs:
            batches = map(Columns, pa.ipc.open_stream(output.rows))
            rows = (dict(Row(columns, i)) for columns in batches for i in range(len(columns.batch)))
            for cause, row in zip(output.lineage, rows, strict=True):
                emitted.append((cause, output.stream, row))
        for _, stream, row in sorted(emitted, key=lambda one: (one[0] < messages, one[0])):
            self._outputs[stream].append(row)

    def _change_timer(self, change: wire.TimerChange, key: str, cause_time: int) -> None:
        timer = change.at, change.clock, change.tag, key
        if change.cancel:
            self._timers.pop(timer, None)
        elif change.HasField("event_time"):
            self._timers[timer] = change.event_time
        else:
            self._timers[timer] = change.at if change.clock == wire.CLOCK_EVENT else cause_time


def _table(stream: Stream, rows: Iterable[Mapping[str, Any]]) -> bytes:
    checked = Rows(stream)
    for row in rows:
        checked.add(row, 0)
    return write_table(checked.table())


def _micros(time: object) -> int:
    try:
        return to_micros(time)
    except Unfit as unfit:
        raise ValueError(f"a time is {unfit.wanted}, not {shown(time)}") from None
