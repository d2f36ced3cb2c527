// A pipeline's jobs and standbys, and its sources' partitions.

import { waited } from "./bottleneck.js";
import { h } from "./dom.js";
import { bytes, count, moment, percent, UNKNOWN } from "./format.js";
import { badge, gauge, prose, table } from "./widgets.js";

const TONES = ["bad", "warn"];

export function jobTone({ state, needs_person, completed, reason_code }) {
  if (needs_person || state === "cancelled") return "bad";
  if (state === "stopped" || completed) return "quiet";
  return state === "running" && reason_code !== "slow_function" ? "good" : "warn";
}

export function jobsTab({ jobs, standbys }) {
  // Those in trouble come first, since a long table is cut short.
  const rank = (job) => (TONES.includes(jobTone(job)) ? TONES.indexOf(jobTone(job)) : TONES.length);
  return [
    table(
      JOBS,
      jobs.toSorted((a, b) => rank(a) - rank(b)),
      "It has no jobs.",
    ),
    standbys.length > 0 && table(STANDBYS, standbys),
  ];
}

export function partitionsTab({ jobs }) {
  const all = jobs.flatMap(({ computation, worker, offsets }) =>
    offsets.map((own) => ({ computation, worker, ...own })),
  );
  all.sort(
    (a, b) => b.lag - a.lag || a.partition.localeCompare(b.partition, "en", { numeric: true }),
  );
  return table(PARTITIONS, all, "No source is reading a partition.");
}

function explanation(job) {
  const hot = job.hot_keys.map(
    ({ key, share }) => `hot key ${JSON.stringify(key)}: ${percent(share)} of its rows`,
  );
  const reason = job.reason && prose(`${job.reason} [${job.reason_code}]`);
  return [reason, ...hot].filter(Boolean).map((line) => h("div.reason", line));
}

function stateOf({ state, completed, draining, idle }) {
  if (state !== "running") return state;
  return (completed && "completed") || (draining && "draining") || (idle && "idle") || state;
}

function waits(job) {
  const shares = [
    ["input", waited(job, "source")],
    ["sinks", waited(job, "sink")],
    ["transforms", waited(job, "transform")],
  ];
  const [what, share] = shares.sort((a, b) => b[1] - a[1])[0];
  return share >= 0.005 ? `${what} ${percent(share)}` : UNKNOWN;
}

const JOBS = [
  ["Computation", (job) => h("span.name", job.computation)],
  ["Worker", (job) => job.worker],
  ["State", (job) => badge(jobTone(job), stateOf(job))],
  ["Reason", explanation, "wide"],
  ["Busy", (job) => gauge(job.load?.busy)],
  ["Waits for", waits],
  ["Lag", (job) => count(job.lag), "number"],
  ["Memory", (job) => bytes(job.load?.state_bytes), "number"],
  ["Watermark (UTC)", (job) => moment(job.event_watermark), "number"],
];

const STANDBYS = [
  ["Standby of", (standby) => h("span.name", standby.computation)],
  ["Worker", (standby) => standby.worker],
  ["State", ({ warm }) => (warm ? badge("good", "warm") : badge("warn", "cold"))],
  ["Reason", (standby) => prose(standby.reason), "wide"],
];

const PARTITIONS = [
  ["Source", (row) => h("span.name", row.computation)],
  ["Partition", (row) => row.partition, "data"],
  ["Worker", (row) => row.worker],
  ["Read", (row) => count(row.read), "number"],
  ["Committed", (row) => count(row.committed), "number"],
  ["Lag", (row) => count(row.lag), "number"],
];
