// The latest bad records of each job.

import { h } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { prose, table } from "./widgets.js";

export function recordsTab({ jobs, counts }) {
  const samples = jobs.flatMap((job) => job.samples.bad);
  samples.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  const nothing = counts.bad
    ? `Earlier jobs set aside ${plural(counts.bad, "bad record")}. The present ones have met none.`
    : "No bad record has been set aside.";
  return table(COLUMNS, samples, nothing);
}

const COLUMNS = [
  ["Time (UTC)", (sample) => moment(sample.time)],
  ["At", (sample) => h("span.name", sample.owner)],
  ["Origin", (sample) => sample.origin, "data"],
  ["Position", (sample) => count(sample.position), "number"],
  ["Record", (sample) => sample.record, "data"],
  ["Error", (sample) => prose(sample.error), "wide"],
];
