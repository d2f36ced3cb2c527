// The pieces that every page is made of.

import { h, s } from "./dom.js";
import { count, percent, UNKNOWN, words } from "./format.js";

const MAX_ROWS = 500;
const HIGH = 0.85;

/** `tone` is `good`, `warn`, `bad` or `quiet`. */
export function badge(tone, text) {
  return h(`span.badge.${tone}`, words(text));
}

export function pipelineTone({ state, healthy, reason_code }) {
  if (healthy) return state === "working" ? "good" : "quiet";
  if (reason_code === "paused_by_user") return "quiet";
  return state === "paused" || state === "pausing" ? "bad" : "warn";
}

export function card(title, ...content) {
  return h("section.card", title && h("h2", title), content);
}

export function tile(label, value, note) {
  return h("div.tile", h("dt", label), h("dd", value), h("dd.note", note));
}

export function empty(...content) {
  return h("p.empty", content);
}

/** A message, with what it has in backticks set as code. */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

export function gauge(share) {
  if (share === null || share === undefined) return UNKNOWN;
  const bar = (tag, length) => s(tag, { width: 56 * length, height: 6, rx: 3 });
  const level = bar(share > HIGH ? "rect.level.high" : "rect.level", Math.min(1, share));
  return h("span.gauge", s("svg", { width: 56, height: 6 }, bar("rect", 1), level), percent(share));
}

/** Each column is `[heading, cell(row), class]`. Without rows, it shows `nothing`. */
export function table(columns, rows, nothing) {
  if (rows.length === 0) return empty(nothing);
  const line = (row) =>
    h(
      "tr",
      columns.map(([, cell, kind = ""]) => h(`td.${kind}`, cell(row))),
    );
  const headings = columns.map(([heading, , kind = ""]) => h(`th.${kind}`, heading));
  return h(
    "div.scroll",
    h("table", h("thead", h("tr", headings)), h("tbody", rows.slice(0, MAX_ROWS).map(line))),
    rows.length > MAX_ROWS && empty(`and ${count(rows.length - MAX_ROWS)} more`),
  );
}

/** Each link is `[address, text, isCurrent]`. */
export function links(all) {
  return all.map(([href, text, current]) =>
    h("a", { href, "aria-current": current && "page" }, text),
  );
}
