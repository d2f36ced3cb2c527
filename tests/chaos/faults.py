"""Carries out faults, each on a thread of its own, from its start to its healing."""

import contextlib
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import broker
from checker import Violation
from processes import children
from proxy import Damage
from schedule import CONTROLLERS, WORKERS
from testbed import COMPANION


class Faults:
    def __init__(self, testbed, journal, patience):
        # Those that have been carried out, and those of them on a link that nothing was using.
        self.done, self.unfelt = [], []
        self._testbed, self._journal, self._patience = testbed, journal, patience
        self._ending = threading.Event()
        # A process suffers one fault at a time, and rescales keep their order.
        names = (*WORKERS, *CONTROLLERS, *testbed.services, "companion", "pipeline")
        self._turns = {name: threading.Lock() for name in names}

    def run(self, faults):
        """Returns when all have healed. An interrupt or a failure heals the rest at once."""
        with ThreadPoolExecutor(len(faults)) as threads:
            try:
                for outcome in [threads.submit(self._run, fault) for fault in faults]:
                    outcome.result()
            except BaseException:
                self._ending.set()
                raise

    def _run(self, fault):
        self._ending.wait(fault.at)
        name = fault.subject if fault.subject in self._turns else fault.target
        with contextlib.nullcontext() if fault.peers else self._turns[name]:
            if self._ending.is_set():
                return
            with self._inflicted(fault):
                self._journal(f"begin {fault}")
                self.done.append(fault)
                self._ending.wait(fault.seconds)
            self._journal(f"healed #{fault.number}")

    def _inflicted(self, fault):
        if fault.peers:
            return self._link(fault)
        if fault.subject == "pipeline":
            return self._rescale(fault)
        if fault.subject == "companion":
            return self._companion(fault)
        if fault.subject in self._testbed.services:
            return self._service(fault)
        return self._server(fault)

    @contextlib.contextmanager
    def _link(self, fault):
        damage = Damage(fault.action, fault.target, fault.peers, fault.amount / 1000)
        with self._testbed.proxy.damaged(damage):
            yield
        if not damage.felt:
            self._journal(f"#{fault.number} met no traffic")
            self.unfelt.append(fault)

    @contextlib.contextmanager
    def _server(self, fault):
        server = self._testbed.servers[fault.target]
        if not server.process.running:
            raise Violation("crash", f"{server.name} ended by itself:\n{server.log[-4000:]}")
        begin, heal = {
            "kill": (server.kill, server.start),
            "terminate": (server.stop, server.start),
            "freeze": (server.freeze, server.thaw),
        }[fault.action]
        begin()
        yield
        heal()

    @contextlib.contextmanager
    def _service(self, fault):
        service = self._testbed.services[fault.target]
        if fault.action == "kill":
            service.stop()
            yield
            # A start empties the log.
            for log in service.folder.glob("*.log"):
                shutil.copy(log, f"{log}.before-{fault.number}")
            if fault.target == "kafka":
                broker.restart(service)
            else:
                service.start()
        else:
            pid = int((service.folder / "pid").read_text())
            # PostgreSQL has a process for each connection, and starts no more once it is frozen.
            with _frozen([pid]), _frozen(children(pid)):
                yield

    @contextlib.contextmanager
    def _companion(self, fault):
        """If its worker has none just now, another's stands in."""

        def signalled():
            number = signal.SIGKILL if fault.action == "kill" else signal.SIGSTOP
            for name in (fault.target, *WORKERS):
                worker = self._testbed.servers[name].process
                for pid, command in children(worker.pid).items() if worker.running else ():
                    if COMPANION in command and _signal(pid, number):
                        return pid
            return None

        pid = self._until(signalled, f"no worker had a companion for {fault}")
        try:
            yield
        finally:
            if pid and fault.action == "freeze":
                _signal(pid, signal.SIGCONT)

    @contextlib.contextmanager
    def _rescale(self, fault):
        jobs = self._testbed.jobs | {fault.target: fault.amount}

        def applied():
            # Other faults may leave it with no leader, or the leader with no store.
            try:
                return self._testbed.apply(jobs).wait()
            except AssertionError as refusal:
                self._journal(f"#{fault.number} is tried again: {refusal}")
                return None

        self._until(applied, f"the cluster did not accept {fault}")
        self._testbed.jobs = jobs
        yield

    def _until(self, attempt, problem):
        # Twice over, since the round's other faults must heal first.
        deadline = time.monotonic() + 2 * self._patience
        while not (value := attempt()) and not self._ending.wait(0.3):
            if time.monotonic() > deadline:
                raise Violation("progress", problem)
        return value


@contextlib.contextmanager
def _frozen(pids):
    stopped = [pid for pid in pids if _signal(pid, signal.SIGSTOP)]
    try:
        yield
    finally:
        for pid in stopped:
            _signal(pid, signal.SIGCONT)


def _signal(pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True
