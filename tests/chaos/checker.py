"""Compares one output with the oracle's answer, as both grow.

Each key's rows must be exactly the answer's, in its order. Output may run ahead of the answer, and
is then judged when the answer has caught up.
"""

from collections import defaultdict

# How many rows a violation shows on either side of the offending one.
CONTEXT = 3


class Violation(Exception):
    def __init__(self, kind, details):
        super().__init__(f"{kind}: {details}")
        self.kind = kind


class Checker:
    def __init__(self, name, key, rank):
        self.name = name
        self._key, self._rank = key, rank
        self._wanted = defaultdict(list)
        self.forget_output()

    @property
    def matched(self):
        return sum(self._matched.values())

    def forget_output(self):
        """So that it can be read again from its start."""
        self._seen, self._places = defaultdict(list), defaultdict(list)
        self._matched = defaultdict(int)
        # The keys whose output and answer are not known to be the same.
        self._open = set(self._wanted)

    def expect(self, rows):
        for row in rows:
            self._wanted[row[self._key]].append(row)
            self._open.add(row[self._key])

    def see(self, row, place):
        key = row.get(self._key)
        self._seen[key].append(row)
        self._places[key].append(place)
        self._open.add(key)

    def check(self):
        """Raises a violation, or gives the rows of the answer that have yet to come."""
        awaited = []
        for key in list(self._open):
            seen, wanted = self._seen[key], self._wanted[key]
            for index in range(self._matched[key], min(len(seen), len(wanted))):
                if seen[index] != wanted[index]:
                    raise self._violation(key, index)
                self._matched[key] += 1
            awaited += wanted[len(seen) :]
            if len(seen) == len(wanted):
                self._open.remove(key)
        return awaited

    def finish(self):
        """The answer and the output are both whole."""
        self.check()
        for key in self._open:
            raise self._violation(key, self._matched[key])

    def _violation(self, key, index):
        seen, wanted = self._seen[key], self._wanted[key]
        near = slice(max(0, index - CONTEXT), index + CONTEXT + 1)
        lines = [f"in `{self.name}`, at row {index} of {self._key} {key}", "  The oracle has:"]
        lines += [f"    {n}: {row}" for n, row in list(enumerate(wanted))[near]]
        lines += ["  The topic has:"]
        lines += [
            f"    {n}: {row} at {self._places[key][n]}" for n, row in list(enumerate(seen))[near]
        ]
        return Violation(self._kind(seen, wanted, index), "\n".join(lines))

    def _kind(self, seen, wanted, index):
        ranks = [row.get(self._rank) for row in seen]
        if index < len(seen) and ranks[index] in ranks[:index]:
            return "duplicate"
        if index == len(wanted):
            return "wrong row"
        due = wanted[index][self._rank]
        if index < len(seen) and (ranks[index] is None or ranks[index] <= due):
            return "wrong row"
        return "order" if due in ranks[index:] else "loss"
