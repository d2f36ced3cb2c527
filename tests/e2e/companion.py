"""The functions of test_functions.py. A message's `act` says how to misbehave on it.

They leave notes in the working directory, which is the test's.
"""

import ctypes
import json
import os
import signal
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa

from tailrace import Companion

app = Companion()


def note(file, value):
    with open(file, "a") as notes:
        notes.write(json.dumps(value) + "\n")


@app.per_process
def code():
    """Stands for the version of the script, which a process reads once."""
    note("pids", os.getpid())
    version = Path("code").read_text() if Path("code").exists() else ""
    if version == "stuck":
        note("stuck", os.getpid())
        time.sleep(3600)
    return version


def misbehave(row, message_id):
    act = row.get("act") or ""
    if act:
        note("calls", {"v": row["v"], "id": message_id})
    if act.endswith(" once") and not Path(f"done {row['v']}").exists():
        Path(f"done {row['v']}").touch()
        act = act.removesuffix(" once")
    if act == "raise" or Path(f"broken {row['v']}").exists():
        raise ValueError(f"cannot bear {row['v']}")
    if act == "die":
        os.write(2, b"last words\n")
        os.kill(os.getpid(), signal.SIGKILL)
    if act == "hang":
        time.sleep(3600)
    if act == "slow":
        # It keeps the interpreter's lock, so that the process cannot answer a health check.
        ctypes.PyDLL(None).sleep(30)


def handle(message, ctx, n):
    stream, act = ctx.parameters.get("to", "out"), message.get("act")
    row = {"k": message["k"], "v": message["v"], "n": n}
    ctx.emit(stream, row | {"text": ctx.get(code) + ctx.parameters.get("text", "")})
    misbehave(message, message.id)
    if act == "reject":
        ctx.reject("not wanted")
    if act == "misfit":
        ctx.emit(stream, row | {"n": "many"})


@app.on_message("count")
def count(message, ctx):
    ctx.state["n"] = ctx.state.get("n", 0) + 1
    handle(message, ctx, ctx.state["n"])


@app.on_message("copy")
def copy(message, ctx):
    handle(message, ctx, None)


@app.on_batch("count_batch")
def count_batch(batch, ctx):
    rows, counts = batch.to_pylist(), []
    for place, (row, state) in enumerate(zip(rows, ctx.states, strict=True)):
        state["n"] = state.get("n", 0) + 1
        counts.append(state["n"])
        misbehave(row, ctx.ids[place])
        if row["act"] == "reject":
            ctx.reject(place, "not wanted")
    if any(row["act"] == "misfit" for row in rows):
        counts = ["many"] * len(rows)
    return pa.record_batch({"k": batch["k"], "v": batch["v"], "n": counts})


@app.on_batch("dawdle")
def dawdle(batch, ctx):
    """Takes as long for any batch, and gives each row the size of its own."""
    time.sleep(0.5)
    return pa.record_batch({"v": batch["v"], "n": [len(batch)] * len(batch)})


@app.on_message("multiply")
def multiply(message, ctx):
    for n in range(ctx.parameters["times"]):
        ctx.emit(ctx.parameters["to"], {"k": n, "v": message["v"], "text": message["text"]})


@app.on_message("hoard")
def hoard(message, ctx):
    """Emits the text of the key's message before."""
    ctx.emit("out", {"k": message["k"], "v": message["v"], "text": ctx.state.get("text")})
    ctx.state["text"] = message["text"]


@app.on_message("identify")
def identify(message, ctx):
    ctx.emit("out", {"k": message["k"], "v": message["v"], "text": message.id})


@app.on_message("remind")
def remind(message, ctx):
    ctx.state["v"] = message["v"]
    clock = message["act"]
    if clock:
        since = message.event_time if clock == "event" else message.system_time
        ctx.set_timer(since + timedelta(seconds=1), tag=message["text"] or "", clock=clock)


@app.on_timer("remind")
def reminded(timer, ctx):
    ctx.emit("out", {"k": ctx.key["k"], "v": ctx.state.pop("v"), "text": timer.clock})
    if timer.tag == "raise":
        raise ValueError("cannot bear the timer")


@app.on_message("ripen")
def ripen(message, ctx):
    ctx.state["ballast"] = message["text"]
    at = message.event_time
    ctx.set_timer(at + timedelta(seconds=90), tag=str(message["v"]), event_time=at)


@app.on_timer("ripen")
def ripened(timer, ctx):
    ctx.state["n"] = ctx.state.get("n", 0) + 1
    ctx.emit("out", {"k": ctx.key["k"], "v": int(timer.tag), "n": ctx.state["n"]})


@app.on_message("spend")
def spend(message, ctx):
    ctx.take_quota("budget")
    ctx.emit("out", {"v": message["v"], "text": str(time.monotonic())})


@app.on_message("survey")
def survey(message, ctx):
    print("a line for the log")
    note("pids", subprocess.Popen(["sleep", "3600"]).pid)
    ctx.emit("out", {"text": json.dumps({"env": dict(os.environ), **ctx.parameters})})


if __name__ == "__main__":
    app.serve()
