"""Calls by message, sync and async, and by batch, through the harness."""

import sys
from contextlib import suppress

import pyarrow as pa
import pytest

from one_function import COLUMNS, START, harness, made_async, minute
from tailrace import ENDED, Companion
from tailrace.testing import FunctionError

EITHER = pytest.mark.parametrize("by", ["message", "async"])


def ignore(timer, ctx):
    pass


def numbers(run):
    return [row["n"] for row in run.take("out")]


@EITHER
@pytest.mark.parametrize("fault", ["reject", "raise", "exit", "misfit"])
def test_a_failed_call_leaves_nothing_behind(by, fault):
    failed = []

    def handle(message, ctx):
        ctx.state.setdefault("seen", []).append(message["n"])
        ctx.emit("out", message)
        if message["n"] != 2 or failed:
            return
        failed.append(True)
        ctx.set_timer(START)
        match fault:
            case "reject":
                with suppress(Exception):
                    ctx.reject("two")
            case "raise":
                raise ValueError
            case "exit":
                sys.exit(1)
            case "misfit":
                ctx.state["bad"] = object()

    run = harness(handle, ignore, by=by, tries=2)
    run.send("in", *({"key": "a", "n": n} for n in (1, 2, 3)))

    kept = [1, 3] if fault == "reject" else [1, 2, 3]
    assert (numbers(run), run.state(key="a"), run.timers(key="a")) == (kept, {"seen": kept}, [])
    assert run.rejected == ([({"key": "a", "n": 2}, "two")] if fault == "reject" else [])


def test_a_retry_sees_the_message_as_it_came():
    seen = []

    def handle(message, ctx):
        items = message["items"]
        seen.append(items.copy())
        items.clear()
        raise ValueError("always")

    run = harness(handle, inputs={"in": {"key": "string", "items": {"list": "int64"}}}, tries=3)
    with pytest.raises(FunctionError, match=r"(?s)Traceback.*ValueError: always"):
        run.send("in", {"items": [1]})
    assert seen == [[1]] * 3


@EITHER
def test_a_returned_row_is_an_error_and_not_lost(by):
    with pytest.raises(FunctionError, match=r"pass rows to ctx\.emit"):
        harness(lambda message, _: dict(message), by=by).send("in", {})


def test_an_unknown_column_is_named_with_those_there_are():
    with pytest.raises(FunctionError, match="no column is named 'm'; there are: key, n"):
        harness(lambda message, _: message["m"]).send("in", {})


@EITHER
def test_a_keys_timers_fire_in_time_order_even_if_set_by_a_timer(by):
    def handle(message, ctx):
        ctx.set_timer(minute(message["n"]))

    def fire(timer, ctx):
        ctx.emit("out", {"key": ctx.key["key"], "n": timer.at.minute})
        if timer.at == minute(1):
            ctx.set_timer(minute(2))
            ctx.cancel_timer(minute(4))

    run = harness(handle, fire, by=by)
    run.send("in", *({"key": "a", "n": n} for n in (5, 3, 1, 4, 3, 9)), {"key": "b", "n": 4})
    run.advance(minute(5))

    fired = run.take("out")
    assert [row["n"] for row in fired if row["key"] == "a"] == [1, 2, 3, 5]
    assert {"key": "b", "n": 4} in fired
    assert run.keys == [{"key": "a"}]


def test_each_clock_fires_its_own_timers():
    fired = []

    def handle(_, ctx):
        ctx.set_timer(minute(5), "e")
        ctx.set_timer(minute(5), "s", "system", event_time=minute(1))
        ctx.set_timer(minute(5), "w", "wall")

    def fire(timer, ctx):
        fired.append((timer.tag, timer.clock, timer.event_time, ctx.event_watermark))

    run = harness(handle, fire, inputs={"in": COLUMNS | {"ts": "timestamp"}}, event_time="ts")
    run.send("in", {"ts": minute(2)})
    run.advance(wall=minute(5))
    run.advance(minute(4), system=minute(5))
    run.finish()
    assert fired == [
        ("w", "wall", minute(2), None),
        ("s", "system", minute(1), minute(4)),
        ("e", "event", minute(5), ENDED),
    ]


@pytest.mark.parametrize("timer", [(START.replace(tzinfo=None),), (START, 5), (START, "", "sun")])
def test_a_bad_timer_is_explained(timer):
    with pytest.raises(FunctionError, match="function 'f': a timer takes"):
        harness(lambda _, ctx: ctx.set_timer(*timer), ignore).send("in", {})


@EITHER
@pytest.mark.parametrize(
    ("act", "swift", "problem"),
    [
        (lambda ctx: ctx.state, True, "is Swift, so it has no state"),
        (lambda ctx: ctx.key, True, "is Swift, so it has no key"),
        (lambda ctx: ctx.cancel_timer(START), True, "is Swift, so it has no timers"),
        (lambda ctx: ctx.set_timer(START), False, "has no handler"),
        (lambda ctx: ctx.take_quota("api"), False, "`function.throttlers`|take_quota_async"),
    ],
)
def test_a_refusal_cannot_be_caught(by, act, swift, problem):
    def handle(_, ctx):
        with suppress(BaseException):
            act(ctx)

    with pytest.raises(FunctionError, match=problem):
        harness(handle, by=by, swift=swift).send("in", {})


def test_with_no_group_by_there_is_one_empty_key():
    def handle(_, ctx):
        ctx.state["n"] = ctx.state.get("n", len(ctx.key)) + 1

    run = harness(handle, group_by=[])
    run.send("in", {"key": "a"}, {"key": "b"})
    assert run.state() == {"n": 2}


def test_an_object_is_made_once_unless_a_test_stands_in_for_it():
    app, made = Companion(), []

    @app.per_process
    async def base():
        made.append("base")
        return 10

    @app.per_process
    def database():
        made.append("database")

    def handle(_, ctx):
        ctx.emit("out", {"n": ctx.get(base) + ctx.get(database)})

    run = harness(handle, app=app, objects={database: 5})
    run.send("in", {})
    run.send("in", {})
    assert (numbers(run), made) == ([15, 15], ["base"])


def test_mistakes_in_registering_are_caught_at_once():
    def generator(message, ctx):
        yield message

    app = Companion()
    with pytest.raises(TypeError, match="needs its function's name"):
        app.on_message(ignore)
    with pytest.raises(TypeError, match="in place of yield"):
        app.on_message("g")(generator)
    app.on_batch("g")(ignore)
    with pytest.raises(ValueError, match="already has"):
        app.on_message("g")(ignore)
    app.on_timer("misspelt")(ignore)
    with pytest.raises(ValueError, match="'misspelt' has on_timer, but no on_message"):
        harness(ignore, app=app)


@pytest.mark.parametrize("wrap", [lambda same: same, made_async], ids=["sync", "async"])
def test_a_batch_is_handled_again_without_its_rejected_rows(wrap):
    def handle(batch, ctx):
        totals = []
        for row, (state, n) in enumerate(zip(ctx.states, batch["n"].to_pylist(), strict=True)):
            if n < 0:
                ctx.reject(row, f"{ctx.ids[row]} of {ctx.keys[row]['key']}")
            state["total"] = state.get("total", 0) + n
            totals.append(state["total"])
        return {"out": pa.record_batch({"n": totals})}

    run = harness(wrap(handle), by="batch")
    run.send("in", *({"key": key, "n": n} for key, n in zip("abab", (1, -2, 4, 8), strict=True)))
    assert numbers(run) == [1, 5, 8]
    assert (run.state(key="a"), run.state(key="b")) == ({"total": 5}, {"total": 8})
    assert run.rejected == [({"key": "b", "n": -2}, "test:1:0 of b")]


def test_a_batchs_rows_come_in_the_order_of_their_causes():
    def handle(_, ctx):
        ctx.emit("out", pa.table({"n": [4, 1]}), [1, 0])
        ctx.emit("out", pa.table({"n": [3, 2]}), [0, 0])

    run = harness(handle, by="batch")
    run.send("in", {}, {})
    assert numbers(run) == [1, 3, 2, 4]


@pytest.mark.parametrize(
    ("lineage", "problem"),
    [
        (None, "it made 2 rows from 1: pass them to ctx.emit with `lineage`"),
        ([0], "its lineage has 1 items for 2 rows"),
        (pa.array([0, 1]), "there is no row 1 in a batch of 1"),
        ([-1, 0], "there is no row -1"),
    ],
)
def test_a_batchs_lineage_is_checked(lineage, problem):
    run = harness(lambda _, ctx: ctx.emit("out", pa.table({"n": [1, 2]}), lineage), by="batch")
    with pytest.raises(FunctionError, match=problem):
        run.send("in", {})
