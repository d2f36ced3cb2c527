"""A TCP proxy in front of each server, which damages the links between chosen processes.

| Action | The link |
| cut    | Resets its connections, and each new one. |
| stall  | Holds all bytes, and delivers them when it heals, even if their sender has died. |
| mute   | Delivers requests, loses the answers, and resets when it heals: outcomes are unknown. |
| delay  | Delivers all bytes late. |
"""

import asyncio
import contextlib
import threading
from dataclasses import dataclass

from cluster import free_address
from processes import caller

HOST = "127.0.0.1"
CHUNK = 1 << 18
# In each direction of a connection. With more, the sender waits.
CHUNKS_IN_FLIGHT = 64


def port_of(address):
    return int(address.rpartition(":")[2])


@dataclass(eq=False)
class Damage:
    action: str
    target: str
    peers: tuple[str, ...]
    delay: float = 0
    # Whether it met a connection, or for all but a cut, bytes.
    felt: bool = False

    def covers(self, connection):
        return any({self.target, peer} == connection.ends for peer in self.peers)


class Connection:
    def __init__(self, ends, writer):
        self.ends = ends
        self.writers = [writer]
        self.lost_bytes = False

    def reset(self):
        for writer in self.writers:
            writer.transport.abort()


class Proxy:
    """`pids` gives the processes whose links may be damaged, by name. Others' calls just pass."""

    def __init__(self, pids):
        # The port of each server, by name.
        self.ports = {}
        self._pids = pids
        self._damages = []
        self._listeners = []
        self._connections = set()
        self._healed = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def front(self, name, kafka=False):
        """An address that leads to `ports[name]`."""
        address = free_address()

        async def serve(reader, writer):
            with contextlib.suppress(asyncio.CancelledError):
                await self._serve(name, kafka, reader, writer)

        self._listeners.append(self._call(asyncio.start_server(serve, HOST, port_of(address))))
        return address

    @contextlib.contextmanager
    def damaged(self, damage):
        self._call(self._begin(damage))
        try:
            yield
        finally:
            self._call(self._heal(damage))

    def close(self):
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _begin(self, damage):
        self._damages.append(damage)
        for connection in self._connections:
            if self._meets(connection, "cut"):
                connection.reset()

    async def _heal(self, damage):
        self._damages.remove(damage)
        for connection in self._connections:
            if connection.lost_bytes and damage.covers(connection):
                connection.reset()
        self._healed.set()
        self._healed = asyncio.Event()

    async def _close(self):
        for listener in self._listeners:
            listener.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _meets(self, connection, action):
        met = [d for d in self._damages if d.action == action and d.covers(connection)]
        for damage in met:
            damage.felt = True
        return met

    async def _serve(self, name, kafka, requests, to_caller):
        front, peer = (to_caller.get_extra_info(end) for end in ("sockname", "peername"))
        source = peer and await asyncio.to_thread(caller, peer[1], front[1], self._pids())
        connection = Connection({source, name}, to_caller)
        try:
            if name not in self.ports:
                return
            answers, to_server = await asyncio.open_connection(HOST, self.ports[name])
            connection.writers.append(to_server)
            if self._meets(connection, "cut"):
                return
            self._connections.add(connection)
            answers = (
                _readdressed(answers, self.ports[name], front[1]) if kafka else _chunks(answers)
            )
            async with asyncio.TaskGroup() as tasks:
                for chunks, writer in ((_chunks(requests), to_server), (answers, to_caller)):
                    queue = asyncio.Queue(CHUNKS_IN_FLIGHT)
                    tasks.create_task(self._receive(connection, chunks, queue))
                    tasks.create_task(self._deliver(connection, queue, writer, writer is to_caller))
        except (OSError, ExceptionGroup) as error:
            if isinstance(error, ExceptionGroup) and error.split(OSError)[1]:
                raise
        finally:
            self._connections.discard(connection)
            for writer in connection.writers:
                writer.close()

    async def _receive(self, connection, chunks, queue):
        # What a process sent before it died is still delivered.
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            async for chunk in chunks:
                delay = sum(damage.delay for damage in self._meets(connection, "delay"))
                await queue.put((self._loop.time() + delay, chunk))
        await queue.put((0, b""))

    async def _deliver(self, connection, queue, writer, is_answer):
        while True:
            due, chunk = await queue.get()
            if due > self._loop.time():
                await asyncio.sleep(due - self._loop.time())
            while self._meets(connection, "stall"):
                await self._healed.wait()
            if writer.is_closing():
                return
            if not chunk:
                writer.write_eof()
                return
            if is_answer and (self._meets(connection, "mute") or connection.lost_bytes):
                connection.lost_bytes = True
                continue
            writer.write(chunk)
            await writer.drain()


async def _chunks(reader):
    while chunk := await reader.read(CHUNK):
        yield chunk


async def _readdressed(reader, broker_port, front_port):
    """Kafka's answers, naming the proxy in place of the broker, so that clients stay on it."""
    broker, front = (HOST.encode() + port.to_bytes(4) for port in (broker_port, front_port))
    while True:
        size = await reader.readexactly(4)
        yield size + (await reader.readexactly(int.from_bytes(size))).replace(broker, front)
