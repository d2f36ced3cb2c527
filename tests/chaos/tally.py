"""The companion. It numbers each auction's bids, and totals them by the second with timers."""

from datetime import UTC, datetime, timedelta

from tailrace import Companion

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WINDOW = timedelta(seconds=1)
# So that a gentle feed fills a worker's memory.
BALLAST = "x" * 6000

app = Companion()


@app.on_message("tally")
def on_bid(bid, ctx):
    number = ctx.state.get("number", 0) + 1
    previous = ctx.state.get("previous", -1)
    ctx.emit("entries", {**ctx.key, "id": bid["id"], "number": number, "previous": previous})
    ctx.state.update(number=number, previous=bid["id"], ballast=BALLAST)

    end = bid.event_time - (bid.event_time - EPOCH) % WINDOW + WINDOW
    ctx.state.setdefault(end.isoformat(), []).append(bid["price"])
    ctx.set_timer(end)


@app.on_timer("tally")
def on_window_end(timer, ctx):
    # A timer that fires twice finds no prices. Its row shows that better than an exception would.
    prices = ctx.state.pop(timer.at.isoformat(), [])
    row = {"window_end": timer.at, "bids": len(prices), "spent": sum(prices)}
    ctx.emit("totals", {**ctx.key, **row})


if __name__ == "__main__":
    app.serve()
