"""Sets a timer for each message, which gives back the message's value."""

from datetime import timedelta

from tailrace import Companion, Context, Message, Timer

app = Companion()


@app.on_message("remind")
def remind(message: Message, ctx: Context) -> None:
    ctx.set_timer(message.event_time + timedelta(days=365), tag=str(message["value"]))


@app.on_timer("remind")
def reminded(timer: Timer, ctx: Context) -> None:
    ctx.emit("out", {"key": ctx.key["key"], "value": int(timer.tag)})


app.serve()
