// Lines over time. A series is a list of `[time, value]`, where a null value is a gap.

import { h, s } from "./dom.js";
import { clock, duration, secondsSince, short } from "./format.js";
import { rateSeries } from "./rates.js";

const [WIDTH, HEIGHT] = [290, 112];
const FRAME = { left: 44, right: WIDTH - 4, top: 8, bottom: HEIGHT - 20 };

/** A pipeline's plots. `pointer.time` is the moment that is pointed at, and `pointer.move` sets it. */
export function plots(samples, seconds, pointer) {
  const of = (value) => samples.map((sample) => [Date.parse(sample.time), value(sample)]);
  const rates = (...names) => names.map((name) => [name, rateSeries(samples, name)]);
  const delay = (sample) => secondsSince(sample.event_watermark, Date.parse(sample.time));
  const end = samples.length ? Date.parse(samples.at(-1).time) : Date.now();
  const view = { start: end - seconds * 1000, end, pointer };
  return [
    plot("Records a second", rates("read", "written"), short, view),
    plot("Lag", [["lag", of((sample) => sample.lag)]], short, view),
    plot("Watermark delay", [["delay", of(delay)]], duration, view),
    plot("Set aside a second", rates("late", "bad"), short, view),
  ];
}

export function sparkline(series, seconds) {
  const frame = { left: 1, right: 119, top: 3, bottom: 25 };
  const end = series.at(-1)?.[0] ?? 0;
  const scale = scales(frame, end - seconds * 1000, end, ceiling([series]));
  return s(
    "svg.sparkline",
    { viewBox: "0 0 120 26", "aria-hidden": "true" },
    line("read", series, scale),
  );
}

function plot(title, all, format, { start, end, pointer }) {
  const shown = all.map(([name, series]) => [name, series.filter(([time]) => time >= start)]);
  const top = ceiling(shown.map(([, series]) => series));
  const scale = scales(FRAME, start, end, top);
  const at = pointer.time ?? end;
  const valueAt = (series) => series.findLast(([time]) => time <= at)?.[1];
  const hasValues = shown.some(([, series]) => series.some(([, value]) => value !== null));
  const level = (value) => [
    s("path.grid", { d: `M${FRAME.left} ${scale.y(value)}H${FRAME.right}` }),
    hasValues && s("text.end", { x: FRAME.left - 6, y: scale.y(value) + 3 }, format(value)),
  ];
  const stamp = (time) => clock(new Date(time).toISOString());
  const onpointermove = ({ currentTarget, clientX }) => {
    const box = currentTarget.getBoundingClientRect();
    const share =
      (((clientX - box.left) / box.width) * WIDTH - FRAME.left) / (FRAME.right - FRAME.left);
    pointer.move(start + Math.min(1, Math.max(0, share)) * (end - start));
  };
  const legend = shown.map(([name, series]) =>
    h(`span.key.${name}`, shown.length > 1 && `${name} `, h("b", format(valueAt(series)))),
  );
  return h(
    "figure",
    h("figcaption", h("span.title", title), legend),
    s(
      "svg.plot",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        role: "img",
        "aria-label": title,
        onpointermove,
        onpointerleave: () => pointer.move(null),
      },
      [0, top / 2, top].map(level),
      s("text", { x: FRAME.left, y: HEIGHT - 4 }, stamp(start)),
      s("text.end", { x: FRAME.right, y: HEIGHT - 4 }, `${stamp(at)} UTC`),
      shown.map(([name, series]) => line(name, series, scale)),
      pointer.time !== null &&
        s("path.pointer", { d: `M${scale.x(at)} ${FRAME.top}V${FRAME.bottom}` }),
    ),
  );
}

/** A round number above every value. */
function ceiling(all) {
  const most = Math.max(0, ...all.flat().map(([, value]) => value ?? 0)) * 1.05 || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => unit * step >= most) ?? 10);
}

function scales({ left, right, top, bottom }, start, end, most) {
  const tenths = (position) => Math.round(position * 10) / 10;
  return {
    x: (time) => tenths(left + ((time - start) / (end - start)) * (right - left)),
    y: (value) => tenths(bottom - (Math.max(0, value) / most) * (bottom - top)),
  };
}

function line(name, series, { x, y }) {
  const runs = [[]];
  for (const [time, value] of series) {
    if (value === null) runs.push([]);
    else runs.at(-1).push([x(time), y(value)]);
  }
  const drawn = runs.filter((run) => run.length > 1);
  const outline = (run) => `M${run.join("L")}`;
  const area = (run) => `${outline(run)}V${y(0)}H${run[0][0]}Z`;
  return s(
    `g.series.${name}`,
    s("path.area", { d: drawn.map(area).join("") }),
    s("path.line", { d: drawn.map(outline).join("") }),
  );
}
