// Rates, from counters that only grow, except that a new leader starts them again.

/** Long enough to even out the bursts in which windows close and sinks commit. */
const WINDOW = 10_000;

/** Follows the `rows` of one pipeline's statuses. */
export class RowRates {
  #seen = [];

  add(rows, now) {
    const last = this.#seen.at(-1)?.rows;
    const hasFallen = (kind) =>
      Object.entries(last[kind]).some(([name, n]) => rows[kind][name] < n);
    if (last && (hasFallen("streams") || hasFallen("sinks"))) this.#seen = [];
    this.#seen.push({ rows, now });
    while (this.#seen.length > 2 && now - this.#seen[1].now >= WINDOW) this.#seen.shift();
  }

  /** `kind` is `streams` or `sinks`. Null until it has seen two statuses. */
  of(kind, name) {
    const [first, last] = [this.#seen[0], this.#seen.at(-1)];
    const rate = ((last.rows[kind][name] - first.rows[kind][name]) / (last.now - first.now)) * 1000;
    return Number.isFinite(rate) ? rate : null;
  }
}

/** `[time, rate]` of the count `name` at each of a history's samples. */
export function rateSeries(samples, name) {
  const times = samples.map((sample) => Date.parse(sample.time));
  let first = 0;
  return samples.slice(1).map((sample, before) => {
    const time = times[before + 1];
    if (sample.counts[name] < samples[before].counts[name]) first = before + 1;
    while (first < before && time - times[first + 1] >= WINDOW) first += 1;
    const rate =
      ((sample.counts[name] - samples[first].counts[name]) / (time - times[first])) * 1000;
    return [time, Number.isFinite(rate) ? rate : null];
  });
}

export function latestRate(samples, name) {
  return rateSeries(samples.slice(-10), name).at(-1)?.[1] ?? null;
}
