"""Calls a server's `--probe-listen` port."""

import contextlib
import http.client


def probe(address: str, path: str, timeout: float = 30) -> int | None:
    """The status of a GET, if there is an answer."""
    connection = http.client.HTTPConnection(address, timeout=timeout)
    with contextlib.closing(connection), contextlib.suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().status
    return None
