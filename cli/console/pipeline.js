// One pipeline: whether it is healthy and why not, its graph, its plots and its details.

import { call, path, poll } from "./api.js";
import { findBottleneck } from "./bottleneck.js";
import { controls } from "./controls.js";
import { h, update } from "./dom.js";
import { count, duration, moment, rate, secondsSince } from "./format.js";
import { drawGraph } from "./graph.js";
import { jobsTab, partitionsTab } from "./jobs.js";
import { layOut } from "./layout.js";
import { plots } from "./plot.js";
import { latestRate, RowRates } from "./rates.js";
import { recordsTab } from "./records.js";
import { stateTab, tailTab } from "./rows.js";
import { specTab } from "./spec.js";
import { badge, empty, links, pipelineTone, prose, tile } from "./widgets.js";

const SPANS = [60, 300, 1800];

/** A tab either has `draw(status)`, for each new status, or `open(root, signal, {graph})`. */
const TABS = [
  { id: "jobs", title: "Jobs", draw: jobsTab },
  { id: "partitions", title: "Partitions", draw: partitionsTab },
  { id: "records", title: "Bad records", draw: recordsTab },
  { id: "tail", title: "Tail", open: tailTab },
  { id: "state", title: "State", open: stateTab },
  { id: "spec", title: "Spec", open: specTab },
];

export function pipelinePage(root, signal, name, server) {
  const [summary, picture, tabs, details] = [h("div"), h("div.canvas"), h("nav.tabs"), h("div")];
  const history = historyCard(signal, name);
  const body = h(
    "div",
    { hidden: true },
    h("section.card", picture),
    history.card,
    h("section.card", tabs, details),
  );
  root.append(summary, body);

  let [status, graph, layout, rates, drawn] = [];
  let tab = { ...TABS[0], closing: new AbortController() };
  signal.addEventListener("abort", () => tab.closing.abort());

  const showTab = (id) => {
    tab.closing.abort();
    tab = {
      ...(TABS.find((tab) => tab.id === id) ?? TABS[0]),
      root: h("div"),
      closing: new AbortController(),
    };
    update(
      tabs,
      links(TABS.map(({ id, title }) => [path`#/pipelines/${name}/${id}`, title, id === tab.id])),
    );
    details.replaceChildren(tab.root);
    if (graph && tab.open) tab.open(tab.root, tab.closing.signal, { graph });
    if (status && tab.draw) update(tab.root, tab.draw(status));
  };

  poll(signal, 1000, async () => {
    try {
      status = await call(path`pipelines/${name}`);
    } catch (error) {
      if (!["not_found", "data_loss"].includes(error.code)) throw error;
      body.hidden = true;
      return update(summary, h("h1", name), h("section.card", empty(error.message)));
    }
    const [heardAt, version] = [performance.now(), `${status.incarnation}/${status.version}`];
    if (drawn !== version) {
      graph = await call(path`pipelines/${name}/graph`);
      if (signal.aborted) return;
      [layout, rates, drawn] = [layOut(graph), new RowRates(), version];
      showTab(tab.id);
    }
    rates.add(status.rows, heardAt);
    const bottleneck = findBottleneck(status);
    update(
      summary,
      heading(status, server),
      h("div", notices(status, bottleneck)),
      tiles(status, history.samples()),
    );
    update(picture, drawGraph(layout, { status, rates, bottleneck }));
    if (tab.draw) update(tab.root, tab.draw(status));
    body.hidden = false;
  });
  return showTab;
}

function heading(status, server) {
  const tone = pipelineTone(status);
  return h(
    "div.heading",
    h("h1", status.name),
    h(
      "div.standing",
      badge(tone, status.state),
      status.state === "working" && badge(tone, status.healthy ? "healthy" : "held up"),
      h(
        "span.note",
        `version ${status.version}${status.change_pending ? ", once it has drained" : ""}`,
      ),
    ),
    controls(status, server),
  );
}

function notices(status, bottleneck) {
  const notice = (tone, title, text) =>
    h(`p.notice.${tone}`, h("b", title), h("span", prose(text)));
  const { shadow, advice, last_error: error } = status;
  const warnings = new Set([...status.warnings, ...status.jobs.flatMap((job) => job.warnings)]);
  return [
    !status.healthy && notice(pipelineTone(status), status.reason_code, status.reason),
    bottleneck && notice("warn", "Bottleneck", bottleneck.why),
    advice.map(({ message }) => notice("quiet", "Advice", message)),
    [...warnings].map((warning) => notice("warn", "Warning", warning)),
    status.rescaling.map((name) =>
      notice("quiet", "Rescaling", `${name} is being split or merged.`),
    ),
    shadow && notice(shadow.healthy ? "quiet" : "warn", "Shadow", describeShadow(shadow)),
    status.healthy &&
      error &&
      notice("quiet", "Last error", `${moment(error.time)} UTC: ${error.reason}`),
  ];
}

function describeShadow({ version, healthy, ready, reason }) {
  if (!healthy) return `Version ${version} is not healthy: ${reason}`;
  return `Version ${version} is ${ready ? "ready to be promoted" : "catching up"}.`;
}

function tiles({ counts, lag, event_watermark: watermark }, samples) {
  const total = (name) => `${count(counts[name])} in all`;
  return h(
    "dl.tiles",
    tile("Read", rate(latestRate(samples, "read")), total("read")),
    tile("Written", rate(latestRate(samples, "written")), total("written")),
    tile("Lag", count(lag), lag === null ? "no source knows it" : "not yet read"),
    tile(
      "Watermark delay",
      duration(secondsSince(watermark)),
      watermark ? `${moment(watermark)} UTC` : "no watermark",
    ),
    tile("Late", count(counts.late), "after their window closed"),
    tile("Bad", count(counts.bad), "records set aside"),
  );
}

function historyCard(signal, name) {
  const card = h("section.card");
  let [samples, seconds] = [[], SPANS[0]];
  const pointer = {
    time: null,
    move(time) {
      pointer.time = time;
      draw();
    },
  };
  const draw = () => {
    const choose = (span) => () => {
      seconds = span;
      draw();
    };
    const button = (span) =>
      h(
        "button",
        { type: "button", "aria-pressed": String(span === seconds), onclick: choose(span) },
        duration(span),
      );
    update(
      card,
      h("h2", "Over time", h("span.spans", SPANS.map(button))),
      h("div.plots", plots(samples, seconds, pointer)),
    );
  };
  poll(signal, 2000, async () => {
    // A little more than is shown, so that the first rate has samples to look back on.
    const [found] = await call(path`history?pipeline=${name}&seconds=${seconds + 12}`).catch(
      (error) => {
        if (["not_found", "data_loss"].includes(error.code)) return [];
        throw error;
      },
    );
    samples = found?.samples ?? [];
    draw();
  });
  return { card, samples: () => samples };
}
