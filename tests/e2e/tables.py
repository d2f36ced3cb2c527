"""PostgreSQL tables, as `psql` sees them."""

import json
import os
import subprocess
import uuid
from contextlib import contextmanager
from functools import cache

from services import SCRIPTS


@cache
def psql():
    command = ["bash", "-c", 'source "$0" && postgres_programs', SCRIPTS / "../../scripts/cache.sh"]
    return subprocess.check_output(command, text=True).strip() + "/psql"


class Database:
    """A schema that no other test has."""

    def __init__(self, url):
        self.url = url
        self.schema = f"test_{uuid.uuid4().hex[:12]}"
        self.resource = {"type": "postgres", "url": f"{url}?schema={self.schema}"}
        self.run(f"CREATE SCHEMA {self.schema}")

    def run(self, sql):
        session = self._session()
        output, errors = session.communicate(sql)
        assert session.returncode == 0, errors
        return output.strip()

    @contextmanager
    def locking(self, table):
        with self._session() as session:
            print(f"BEGIN; LOCK {table};", file=session.stdin, flush=True)
            yield

    def rows(self, source):
        """Of a table, or of a query in brackets, as dicts in the order of their columns' values."""
        return json.loads(self.run(f"SELECT json_agg(r ORDER BY r) FROM {source} AS r") or "[]")

    def tuples(self, source):
        return [tuple(row.values()) for row in self.rows(source)]

    def count(self, source):
        return int(self.run(f"SELECT count(*) FROM {source} AS r"))

    def pipeline(self, computations, sink, *, kafka=None, name="test"):
        """With the sink `load`. What it refuses goes to the table `refused`."""
        postgres = {"type": "postgres", "resource": "db"}
        refused = {"input": "refused", "table": "refused", "create_table": True}
        sinks = {"load": postgres | {"on_error": {"to": "refused"}} | sink}
        if sinks["load"]["on_error"]:
            sinks["refused"] = postgres | refused
        resources = {"db": self.resource} | ({"kafka": kafka.resource} if kafka else {})
        return {
            "name": name,
            "spec": {"resources": resources, "computations": computations, "sinks": sinks},
            "dynamic_spec": {"sinks": {each: {"max_batch_interval": "20ms"} for each in sinks}},
        }

    def refused(self):
        """Each refused row, with its error, in the order of their positions and then texts."""
        query = "(SELECT position, convert_from(raw, 'UTF8')::text AS raw, error FROM refused)"
        return [(json.loads(raw), error) for _, raw, error in self.tuples(query)]

    def _session(self):
        return subprocess.Popen(
            [psql(), "-XqAt", "-v", "ON_ERROR_STOP=1", self.url],
            env=os.environ | {"PGOPTIONS": f"-c search_path={self.schema} -c timezone=UTC"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
