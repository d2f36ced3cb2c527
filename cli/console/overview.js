// Every pipeline, with those that need attention first.

import { call, path, poll } from "./api.js";
import { h, update } from "./dom.js";
import { count, duration, plural, rate, secondsSince, UNKNOWN } from "./format.js";
import { sparkline } from "./plot.js";
import { latestRate, rateSeries } from "./rates.js";
import { badge, card, pipelineTone, prose, table, tile } from "./widgets.js";

const SECONDS = 120;
const ORDER = ["bad", "warn", "good", "quiet"];

export function overviewPage(root, signal) {
  poll(signal, 2000, async () => {
    const addresses = ["pipelines", `history?seconds=${SECONDS}`, "workers"];
    const [pipelines, history, workers] = await Promise.all(addresses.map((one) => call(one)));
    const samples = new Map(history.map(({ name, samples }) => [name, samples]));
    const rows = pipelines.map((p) => ({
      ...p,
      tone: pipelineTone(p),
      samples: samples.get(p.name) ?? [],
    }));
    rows.sort((a, b) => ORDER.indexOf(a.tone) - ORDER.indexOf(b.tone));
    const nothing = ["No pipelines yet. Start one with ", h("code", "tailrace apply -f FILE"), "."];
    update(
      root,
      h("h1", "Pipelines"),
      totals(rows, workers),
      card(null, table(COLUMNS, rows, nothing)),
    );
  });
}

function totals(rows, workers) {
  const sum = (all, part) => all.reduce((total, one) => total + (part(one) ?? 0), 0);
  const ailing = rows.filter(({ tone }) => tone === "bad" || tone === "warn").length;
  const working = rows.filter(({ state }) => state === "working").length;
  return h(
    "dl.tiles",
    tile("Working", count(working), `of ${plural(rows.length, "pipeline")}`),
    tile("Need attention", h(ailing ? "span.problem" : "span", count(ailing)), "paused or held up"),
    tile("Reading", rate(sum(rows, (p) => latestRate(p.samples, "read"))), "records"),
    tile("Lag", count(sum(rows, (p) => p.lag)), "not yet read"),
    tile(
      "Workers",
      count(workers.length),
      plural(
        sum(workers, (w) => w.jobs),
        "job",
      ),
    ),
  );
}

function name(pipeline) {
  const link = h("a.name", { href: path`#/pipelines/${pipeline.name}` }, pipeline.name);
  return [link, !pipeline.healthy && h("div.reason", prose(pipeline.reason))];
}

function delay({ state, event_watermark }) {
  return state === "working" ? duration(secondsSince(event_watermark)) : UNKNOWN;
}

const COLUMNS = [
  ["Name", name, "wide"],
  ["State", (p) => badge(p.tone, p.state === "working" && !p.healthy ? "held up" : p.state)],
  ["Last 2 min", (p) => sparkline(rateSeries(p.samples, "read"), SECONDS)],
  ["Read", (p) => rate(latestRate(p.samples, "read")), "number"],
  ["Written", (p) => rate(latestRate(p.samples, "written")), "number"],
  ["Lag", (p) => count(p.lag), "number"],
  ["Watermark delay", delay, "number"],
  ["Late", (p) => count(p.counts.late), "number"],
  ["Bad", (p) => count(p.counts.bad), "number"],
];
