"""What functions can do, and what happens when they go wrong."""

import base64
import itertools
import json
import random
import time
from collections import Counter

import pytest

from driver import LISTEN
from functions import KEYS, call, counted, messages
from pipelines import at, columns, event, timed, totals

ON_ERROR = {"on_error": {"to": "bad"}}


def errors(folder):
    """By the `v` of each bad record. None may be there twice."""
    rows = folder.rows()
    found = {json.loads(base64.b64decode(row["raw"]))["v"]: row["error"] for row in rows}
    assert len(found) == len(rows)
    return found


def test_a_message_of_5_mb_passes_through_functions_and_state(tailrace, functions, out):
    text = "0123456789" * 500_000
    functions.append([event(1, 1, 1) | {"text": text}, event(1, 2, 2) | {"text": "short"}])
    parameters = {"parameters": {"times": 1, "to": "copies"}}
    computations = {
        "first": call("multiply", swift=True, function=parameters, output="copies"),
        "second": call("hoard", input="copies"),
    }
    tailrace.run(tailrace.spec(functions.spec(computations)))
    assert [(row["v"], row["text"]) for row in out("out").rows()] == [(1, None), (2, text)]


@pytest.mark.parametrize("swift", [False, True], ids=["transform", "swift"])
def test_output_100_times_the_input_passes_with_an_id_for_each(tailrace, functions, out, swift):
    functions.append(messages(range(300)))
    parameters = {"parameters": {"times": 100, "to": "copies"}}
    computations = {
        "first": call("multiply", swift=swift, function=parameters, output="copies"),
        "second": call("identify", input="copies"),
    }
    # The second's calls then end in the middle of a position.
    spec = functions.spec(computations, second={"max_batch_rows": 333})
    tailrace.run(tailrace.spec(spec), flags=["--memory", "16MiB"])
    rows = out("out").rows()
    assert columns(rows, "k", "v") == [(k, v) for k in range(100) for v in range(300)]
    assert len({row["text"] for row in rows}) == len(rows)


def test_a_batch_that_is_cut_short_is_applied_once_with_the_same_ids(tailrace, functions, out):
    acts = {40: "raise once", 150: "die once"}
    functions.append(messages(range(300), acts))
    run = tailrace.run(tailrace.spec(functions.spec({"f": call("count")})))
    assert columns(out("out").rows(), "k", "v", "n") == counted(range(300))
    assert run.summary.bad == 0
    calls = Counter((noted["v"], noted["id"]) for noted in functions.notes("calls"))
    assert sorted(v for v, _ in calls) == [40, 150]
    assert min(calls.values()) >= 2
    assert len(functions.notes("pids")) == 2


EXPLAINED = {
    "raise": ["Traceback", "in misbehave", "ValueError: cannot bear"],
    "reject": ["not wanted"],
    "misfit": ["{function}", "'n'", "many"],
    "die": ["{function}", "SIGKILL", "last words"],
    "hang": ["{function}", "timed out after 2s"],
}


@pytest.mark.parametrize(
    ("function", "acts"),
    [
        ("count", ["raise", "reject", "misfit", "die"]),
        ("count", ["hang"]),
        ("count_batch", ["raise", "reject", "misfit"]),
        ("copy", ["raise", "reject", "misfit", "die"]),
    ],
    ids=["by message", "hung", "by batch", "swift"],
)
def test_a_poison_message_alone_is_bad_and_has_no_effect(tailrace, functions, out, function, acts):
    poison = dict(zip([33, 34, 120, 170], acts, strict=False))
    functions.append(messages(range(200), poison))
    computation = call(function, swift=function == "copy", **ON_ERROR)
    tuning = {"tries": 2, "retry_delay": "1ms"} | ({"timeout": "2s"} if "hang" in acts else {})
    run = tailrace.run(tailrace.spec(functions.spec({"f": computation}, ["out", "bad"], f=tuning)))

    expected = counted(v for v in range(200) if v not in poison)
    if function == "copy":
        expected = [(k, v, None) for k, v, _ in expected]
    assert columns(out("out").rows(), "k", "v", "n") == expected
    found = errors(out("bad"))
    assert (sorted(found), run.summary.bad) == (sorted(poison), len(poison))
    for v, act in poison.items():
        for words in EXPLAINED[act]:
            assert words.format(function=function) in found[v]


def test_a_poison_message_pauses_until_on_error_is_added(tailrace, functions, out):
    functions.append(messages(range(50), {20: "raise"}))
    paused = tailrace.run(tailrace.spec(functions.spec({"f": call("count")})), status=1)
    for words in ["in.jsonl at position 21", "cannot bear 20", "on_error", "[bad_record]"]:
        assert words in paused.stderr
    assert len(functions.notes("calls")) == 3

    tailrace.run(tailrace.spec(functions.spec({"f": call("count", **ON_ERROR)}, ["out", "bad"])))
    assert columns(out("out").rows(), "k", "v", "n") == counted(v for v in range(50) if v != 20)
    assert list(errors(out("bad"))) == [20]


def test_a_function_that_takes_30_s_is_not_taken_for_dead(tailrace, functions, out):
    functions.append(messages(range(3), {1: "slow"}))
    spec = functions.spec({"f": call("count")}, f={"partitions": 1})
    run = tailrace.start(tailrace.spec(spec), flags=LISTEN)

    def says_why():
        time.sleep(0.5)
        return "slow_function" in [j["reason_code"] for j in tailrace.status("test", run)["jobs"]]

    run.until(lambda: functions.notes("calls"), "the call")
    run.until(says_why, "a reason")
    run.wait()
    assert columns(out("out").rows(), "k", "v", "n") == counted(range(3))
    assert len(functions.notes("calls")) == len(functions.notes("pids")) == 1


@pytest.mark.parametrize(
    ("computation", "words"),
    [
        (call("cuont"), ["no function `cuont`", "count_batch", "[unknown_function]"]),
        (call("count", swift=True, **ON_ERROR), ["Swift", "state", "[function_refused]"]),
        (call("remind", swift=True), ["Swift", "timer", "[function_refused]"]),
        (call("spend", **ON_ERROR), ["budget", "throttlers", "[function_refused]"]),
    ],
    ids=["missing", "swift state", "swift timers", "unknown throttler"],
)
def test_a_function_that_cannot_work_pauses(tailrace, functions, computation, words):
    functions.append(messages(range(3)))
    streams = ["out", "bad"] if "on_error" in computation else ["out"]
    paused = tailrace.run(tailrace.spec(functions.spec({"f": computation}, streams)), status=1)
    for word in words:
        assert word in paused.stderr
    assert (paused.summary.written, paused.summary.bad) == (0, 0)


def test_timers_fire_on_each_clock_and_after_a_crash(tailrace, functions, out):
    def state(key):
        asked = tailrace.call(
            "state", "get", "test", "f", key, "--controller", run.address, "--json"
        )
        return json.loads(asked.stdout)

    clocks = ["event", "system", "wall"]
    functions.append(event(k, 5, k) | {"act": clock} for k, clock in enumerate(clocks))
    spec = tailrace.spec(functions.spec({"f": call("remind")}, finite=False, read=timed("0s")))
    run = tailrace.start(spec, flags=LISTEN)
    run.until(lambda: out("out").count() == 2, "the timers that need no event")
    timer = {"clock": "event", "at": at(6), "tag": ""}
    assert run.until(lambda: state("0"), "a commit") == [{"state": {"v": 0}, "timers": [timer]}]
    assert state("1") == []
    assert run.kill()

    functions.append([event(9, 7)])
    run = tailrace.start(spec)
    run.until(lambda: out("out").count() == 3, "the timer of a key that never comes again")
    run.stop()
    assert columns(out("out").rows(), "k", "text") == list(enumerate(clocks))


def test_outputs_count_in_the_window_of_their_cause(tailrace, functions, out):
    """A timer is a second after its message. The one that raises is a bad record."""
    seconds = range(0, 120, 3)
    tags = {30: "raise"}
    functions.append(event(s, s, s) | {"act": "event", "text": tags.get(s)} for s in seconds)
    computations = {
        "f": call("remind", **ON_ERROR),
        "sum": totals({"size": "10s"}, input="out", group_by=["text"]),
    }
    spec = functions.spec(computations, ["totals", "bad"], read=timed("0s"))
    spec["dynamic_spec"]["computations"]["read"] = {"max_batch_rows": 4}
    assert tailrace.run(tailrace.spec(spec)).summary.late == 0
    windows = Counter(at((s + 1) // 10 * 10) for s in seconds if s != 30)
    assert columns(out("totals").rows(), "window_start", "n") == sorted(windows.items())
    [bad] = out("bad").rows()
    assert '{"k":30}' in bad["error"]
    assert "cannot bear the timer" in bad["error"]


@pytest.mark.parametrize("swift", [False, True], ids=["transform", "swift"])
def test_quota_taken_by_hand_keeps_to_the_rate(tailrace, functions, out, swift):
    rate, burst = 50, 10
    functions.append(messages(range(15 * KEYS)))
    spec = functions.spec({"f": call("spend", swift=swift, function={"throttlers": ["budget"]})})
    spec["dynamic_spec"]["throttlers"] = {"budget": {"rate": f"{rate}/s", "burst": burst}}
    tailrace.run(tailrace.spec(spec))
    times = sorted(float(row["text"]) for row in out("out").rows())
    assert len(times) == 15 * KEYS
    # Each of four partitions may hold quota that it has yet to spend.
    assert len(times) <= 2 * burst + rate * (times[-1] - times[0])


def test_swift_functions_around_a_transform_survive_kills_stops_and_new_parameters(
    tailrace, functions, out
):
    """Each life multiplies by another number, so a replay under the wrong one shows."""
    rng, sent = random.Random(1), 0

    def spec(life):
        computations = {
            "spread": call("multiply", swift=True, output="copies"),
            "count": call("count", input="copies", output="counts"),
            "mark": call("copy", swift=True, input="counts", output="marked"),
            "again": call("copy", swift=True, input="marked"),
        }
        tuning = {
            "spread": {"parameters": {"times": 2 + life, "to": "copies"}, "max_batch_rows": 20},
            "count": {"parameters": {"to": "counts"}, "partitions": 2},
            "mark": {"parameters": {"to": "marked", "text": str(life)}},
        }
        streams = ["copies", "counts", "marked", "out"]
        document = functions.spec(computations, streams, finite=False, **tuning)
        document["dynamic_spec"]["sinks"]["to_copies"]["max_batch_interval"] = "300ms"
        return tailrace.spec(document)

    for life in range(5):
        functions.append(messages(range(sent, sent := sent + 100)))
        run, goal = tailrace.start(spec(life)), out("out").count() + rng.randrange(1, 200)
        run.until(lambda goal=goal: out("out").count() >= goal, "more output")
        assert run.stop() if life == 2 else run.kill()
    run = tailrace.start(spec(5))
    for _ in ("the replay", "the new parameters"):
        functions.append(messages([sent]))
        run.until(lambda v=sent: (v,) in columns(out("copies").rows(), "v"), "the last message")
        sent += 1
    run.stop()

    copies = columns(out("copies").rows(), "k", "v")
    times = Counter(v for _, v in copies)
    assert copies == sorted((k, v) for v in range(sent) for k in range(times[v]))
    assert (len(times), times[0], times[sent - 1]) == (sent, 2, 7)
    by_key = itertools.groupby(copies, lambda copy: copy[0])
    counts = [(k, v, n) for _, own in by_key for n, (k, v) in enumerate(own, 1)]
    assert columns(out("counts").rows(), "k", "v", "n") == counts
    assert columns(out("marked").rows(), "k", "v") == columns(out("out").rows(), "k", "v") == copies


@pytest.mark.parametrize("origin", ["source", "transform"])
def test_a_swift_function_gets_all_that_came_during_its_last_call(tailrace, functions, out, origin):
    """If it took small batches one by one, it would fall ever further behind a trickle."""
    functions.append([*messages(range(50)), {"v": "wrong"}, *messages(range(50, 100))])
    computations = {"f": call("dawdle", swift=True)}
    if origin == "transform":
        computations["f"]["input"] = "counts"
        computations["g"] = call(
            "count", function={"parameters": {"to": "counts"}}, output="counts"
        )
    spec = functions.spec(computations, ["out", "bad"], read=ON_ERROR)
    small = {"read": {}} if origin == "source" else {"g": {"partitions": 1}}
    spec["dynamic_spec"]["computations"] = {n: s | {"max_batch_rows": 2} for n, s in small.items()}
    tailrace.run(tailrace.spec(spec))
    rows = out("out").rows()
    assert [row["v"] for row in rows] == list(range(100))
    assert max(row["n"] for row in rows) > 2
    assert [(row["position"], row["raw"]) for row in out("bad").rows()] == [
        (51, base64.b64encode(b'{"v": "wrong"}').decode())
    ]


class TestSwiftReplay:
    """One sink has written ten messages and another only the first, when the worker is killed."""

    @pytest.fixture
    def spec(self, tailrace, functions):
        def spec(text="old", revision="1", wait="1h"):
            computations = {
                "f": call("copy", swift=True, **ON_ERROR),
                "again": {"input": "out", "output": "behind"},
            }
            tuning = {"parameters": {"text": text}, "retry_delay": "1ms"}
            document = functions.spec(
                computations, ["out", "behind", "bad"], finite=False, f=tuning
            )
            document["dynamic_spec"]["sinks"]["to_behind"]["max_batch_interval"] = wait
            document["dynamic_spec"]["resources"] = {"py": {"revision": revision}}
            return tailrace.spec(document)

        return spec

    @pytest.fixture(autouse=True)
    def _crash(self, tailrace, functions, out, spec):
        functions.append(messages([0]))
        (tailrace.folder / "broken 3").touch()
        run = tailrace.start(spec())
        run.until(lambda: out("behind").count() == 1, "the batch that does not wait")
        functions.append(messages(range(1, 10)))
        run.until(lambda: out("out").count() == 9 and out("bad").count() == 1, "one sink's rows")
        assert run.kill()
        assert out("behind").count() == 1
        (tailrace.folder / "broken 3").unlink()

    def test_it_keeps_the_parameters_and_failures_of_the_first_time(
        self, tailrace, functions, out, spec
    ):
        run = tailrace.start(spec(text="new"))
        run.until(lambda: out("behind").count() >= 9, "the replay")
        functions.append(messages([10]))
        run.until(lambda: out("out").count() >= 10, "a new message")
        run.stop()
        expected = [(v, "old") for v in range(10) if v != 3] + [(10, "new")]
        assert columns(out("out").rows(), "v", "text") == expected
        assert columns(out("behind").rows(), "v", "text") == expected
        assert list(errors(out("bad"))) == [3]

    def test_it_pauses_rather_than_differ(self, tailrace, out, spec):
        paused = tailrace.run(spec(revision="2"), status=1)
        assert "`revision` of `py` has changed" in paused.stderr

        (tailrace.folder / "broken 5").touch()
        paused = tailrace.run(spec(), status=1)
        assert "cannot bear 5" in paused.stderr
        assert "[replay_differs]" in paused.stderr

        (tailrace.folder / "broken 5").unlink()
        run = tailrace.start(spec(wait="10ms"))
        run.until(lambda: out("behind").count() >= 9, "the replay")
        run.stop()
        assert columns(out("behind").rows(), "v") == columns(out("out").rows(), "v")
