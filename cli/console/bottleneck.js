// Which part of a pipeline holds the rest back.

import { percent, words } from "./format.js";

/** A job that waits downstream for this share of its time is held up there. */
const HELD_UP = 0.3;
/** One that computes for this share has none to spare. */
const SATURATED = 0.85;

/** The share of the last seconds for which a job waited for `what`: `source`, `sink` or `transform`. */
export function waited({ recent_waits: waits }, what) {
  return waits.elapsed_seconds ? waits[`${what}_seconds`] / waits.elapsed_seconds : null;
}

/** `{name, why}`, or null if the pipeline keeps up. */
export function findBottleneck({ state, jobs, advice }) {
  if (state !== "working" && state !== "draining") return null;
  const downstream = (job) => waited(job, "sink") + waited(job, "transform");
  // Jobs are in topological order, so the last that is held up is the nearest to the cause.
  const held = jobs.findLast((job) => downstream(job) >= HELD_UP);
  if (held) {
    const name = held.waiting_for;
    const code = jobs.find((job) => job.computation === name && job.reason_code)?.reason_code;
    const cause = code ? ` (${words(code)})` : "";
    return {
      name,
      why: `\`${held.computation}\` has full buffers, and waits for \`${name}\`${cause}.`,
    };
  }
  const busy = jobs.findLast((job) => job.load?.busy >= SATURATED);
  if (busy) {
    const name = busy.computation;
    return { name, why: `A job of \`${name}\` is busy ${percent(busy.load.busy)} of the time.` };
  }
  const name = advice[0]?.computation;
  return name ? { name, why: `\`${name}\` reads less than its source receives.` } : null;
}
