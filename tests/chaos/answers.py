"""What each output must hold, as DuckDB works it out from the input."""

from typing import NamedTuple

from bids import horizon
from oracle import Oracle
from pipelines import write_lines

TOTALS = """
    SELECT auction, ts // 1000 * 1000 + 1000 AS window_end, count(*) AS bids, sum(price) AS spent
    FROM bids GROUP BY ALL
"""
# A timer's row has the timer's time.
LEAGUE = f"""
    SELECT
        auction % 500 AS shelf,
        totals.window_end // 2000 * 2000 + hop AS window_end,
        totals.window_end // 2000 * 2000 + hop - 4000 AS window_start,
        count(*) AS totals,
        sum(bids) AS bids,
        sum(spent) AS spent,
        4000 + max(bids) AS ballast
    FROM ({TOTALS}) AS totals, (VALUES (2000), (4000)) AS hops(hop) GROUP BY 1, 2, 3
"""
ENTRIES = """
    SELECT auction, id, row_number() OVER earlier AS number, lag(id, 1, -1) OVER earlier AS previous
    FROM bids WINDOW earlier AS (PARTITION BY auction ORDER BY id)
"""


class Output(NamedTuple):
    query: str
    key: str
    # The column that rises within a key.
    rank: str


OUTPUTS = {
    "copies": Output("SELECT auction, id, price FROM bids", "auction", "id"),
    "entries": Output(ENTRIES, "auction", "id"),
    "totals": Output(TOTALS, "auction", "window_end"),
    "league": Output(LEAGUE, "shelf", "window_end"),
}
END = 1 << 62


class Answers:
    """Times are in milliseconds."""

    def __init__(self, folder):
        self._file = folder / "new-bids.jsonl"
        self._oracle = Oracle()
        self._oracle.execute("CREATE TABLE bids (id INT8, auction INT8, price INT8, ts INT8)")
        self._fed = 0
        self._given = {"id": -1, "window_end": -1}

    def settle(self, bids, ended=False):
        """Each output's rows that no later bid can change, and that were not given before."""
        if new := bids[self._fed :]:
            write_lines(self._file, new)
            self._oracle.execute("INSERT INTO bids BY NAME FROM read_json($1)", str(self._file))
            self._fed += len(new)
        given = self._given
        self._given = {"id": END if ended else self._fed - 1}
        self._given["window_end"] = END if ended else horizon(self._fed)
        return {
            name: self._oracle.rows(
                f"FROM ({query}) WHERE {rank} > $1 AND {rank} <= $2 ORDER BY {rank}",
                given[rank],
                self._given[rank],
            )
            for name, (query, _, rank) in OUTPUTS.items()
        }
