"""What Linux says of this run's own processes."""

import contextlib
import os
from pathlib import Path


def children(parent):
    """Each child's id, with its command line. One that has ended has an empty one."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b") ")[2].split()[1]) == parent:
                command = stat.with_name("cmdline").read_text(errors="replace")
                found[int(stat.parent.name)] = command
    return found


def caller(from_port, to_port, pids):
    """The name, in `pids`, of the process that made this loopback connection, or None."""
    ends = f":{from_port:04X} 0100007F:{to_port:04X} "
    with open("/proc/net/tcp") as table:
        inode = next((line.split()[9] for line in table if ends in line), None)
    for name, pid in pids.items():
        if f"socket:[{inode}]" in _open_files(pid):
            return name
    return None


def _open_files(pid):
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
