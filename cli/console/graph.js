// A pipeline as a graph, with what each part is doing now.

import { s } from "./dom.js";
import { clock, count, percent, plural, rate, short, words } from "./format.js";
import { jobTone } from "./jobs.js";
import { middle, NODE } from "./layout.js";

/** A wider graph scrolls, since shrinking it would make its text too small. */
const WIDEST_FITTED = 1700;
const TONES = ["bad", "warn", "good", "quiet"];

/** `live` has the pipeline's `status`, its `rates`, and its `bottleneck` if it has one. */
export function drawGraph({ width, height, boxes, edges }, live) {
  const aside = new Set(boxes.flatMap(({ node }) => [node.late, node.on_error]));
  return s(
    width > WIDEST_FITTED ? "svg.graph" : "svg.graph.fitted",
    {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      role: "group",
      "aria-label": "The pipeline's graph",
    },
    edges.map((edge) => drawEdge(edge, aside.has(edge.stream), live)),
    boxes.map((box) => drawNode(box, edges, live)),
    edges.map((edge) => drawLabel(edge, live)),
  );
}

function clip(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

/** The end of a path tells more than its start. */
function clipDetail(detail, most) {
  const [, type, place] = /^(file )(.*)$/s.exec(detail) ?? [];
  if (!type || [...detail].length <= most) return clip(detail, most);
  return `${type}…${[...place].slice(type.length + 1 - most).join("")}`;
}

function drawEdge({ stream, through }, isAside, { rates }) {
  const [first, ...rest] = through;
  let d = `M${first.x + NODE.width} ${middle(first)}`;
  rest.forEach((box, index) => {
    const before = through[index];
    const bend = (before.x + NODE.width + box.x) / 2;
    d += `C${bend} ${middle(before)} ${bend} ${middle(box)} ${box.x - 6} ${middle(box)}`;
    if (!box.node) d += `H${box.x + NODE.width}`;
  });
  const last = through.at(-1);
  return s(
    `g.edge.${isAside ? "aside" : ""}.${rates.of("streams", stream) ? "flowing" : ""}`,
    s("path.line", { d }),
    s("path.head", { d: `M${last.x} ${middle(last)}l-8 -4.5v9z` }),
  );
}

function drawLabel({ stream, through: [from, to] }, { rates }) {
  const [x, y] = [(from.x + NODE.width + to.x) / 2, (middle(from) + middle(to)) / 2];
  const [name, speed] = [clip(stream, 15), rate(rates.of("streams", stream))];
  const width = 14 + 6.4 * Math.max(name.length, speed.length);
  return s(
    "g.stream",
    { transform: `translate(${x} ${y})`, "data-stream": stream },
    s("title", stream),
    s("rect", { x: -width / 2, y: -18, width, height: 36, rx: 7 }),
    s("text", { y: -3 }, name),
    s("text.rate", { y: 11 }, speed),
  );
}

function drawNode(box, edges, { status, rates, bottleneck }) {
  const { node } = box;
  const jobs = status.jobs.filter((job) => node.runs_in.includes(job.computation));
  const own = jobs.filter((job) => job.computation === node.name);
  const tone = TONES.find((tone) => jobs.some((job) => jobTone(job) === tone)) ?? "quiet";
  const isBottleneck = bottleneck?.name === node.name;
  const written = edges.find(({ through }) => through[0] === box)?.stream;
  const watermark = status.streams.find(
    ({ name }) => name === (written ?? node.inputs[0]),
  )?.event_watermark;
  const reasons = new Set(own.map((job) => job.reason).filter(Boolean));
  const right = NODE.width - 12;
  return s(
    `g.node.${tone}.${isBottleneck ? "bottleneck" : ""}`,
    { transform: `translate(${box.x} ${box.y})`, "data-node": node.name },
    s("title", [`${node.name}: ${node.detail}`, ...reasons].join("\n")),
    s("rect.box", { ...NODE, rx: 9 }),
    s("circle", { cx: 16, cy: 18, r: 4 }),
    s("text.name", { x: 27, y: 22.5 }, clip(node.name, node.kind === "transform" ? 13 : 16)),
    s("text.kind.end", { x: right, y: 22 }, node.kind),
    s("text.detail", { x: 12, y: 40 }, clipDetail(node.detail, 29)),
    s("path.rule", { d: `M1 49H${NODE.width - 1}` }),
    facts(node, own, status, rates).map((fact, index) =>
      s(index ? "text.end" : "text", { x: index ? right : 12, y: 65 }, fact),
    ),
    s("text.detail", { x: 12, y: 80 }, "watermark"),
    s("text.detail.end", { x: right, y: 80 }, clock(watermark)),
    isBottleneck && [
      s("rect.flag", { x: NODE.width / 2 - 42, y: -9, width: 84, height: 17, rx: 8.5 }),
      s("text.flag", { x: NODE.width / 2, y: 3 }, "bottleneck"),
    ],
  );
}

/** What goes on the left and on the right of a node's line of figures. */
function facts(node, own, status, rates) {
  if (node.kind === "sink") {
    return [`${short(status.rows.sinks[node.name])} written`, rate(rates.of("sinks", node.name))];
  }
  if (node.kind === "swift") return [clip(`runs in ${node.runs_in.join(", ")}`, 29)];
  const explained = own.find((job) => job.reason_code && job.state !== "stopped");
  const lags = own.map((job) => job.lag).filter((lag) => lag !== null);
  const lag = lags.length > 0 && lags.reduce((sum, lag) => sum + lag);
  const busy = Math.max(...own.map((job) => job.load?.busy ?? -1));
  const left =
    lag === false ? plural(own.length, "job") : `lag ${(lag < 1e5 ? count : short)(lag)}`;
  if (explained) return [left, clip(words(explained.reason_code), 18)];
  return [left, busy >= 0 && status.state === "working" ? `busy ${percent(busy)}` : ""];
}
