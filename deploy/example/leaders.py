"""The function of pipeline.yaml."""

from tailrace import Companion, Context, Message

app = Companion()


@app.on_message("lead")
def lead(bid: Message, ctx: Context) -> None:
    """Passes on each bid that is higher than all before it in its auction."""
    if bid["price"] > ctx.state.get("highest", 0):
        ctx.state["highest"] = bid["price"]
        ctx.emit("leaders", {name: bid[name] for name in ("auction", "bidder", "price")})


if __name__ == "__main__":
    app.serve()
