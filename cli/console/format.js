// Numbers and times as people read them. What is not known is a dash.

export const UNKNOWN = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const grouped = new Intl.NumberFormat("en");

function known(format) {
  return (value) => (value === null || value === undefined ? UNKNOWN : format(value));
}

export const count = known((n) => grouped.format(n));
export const short = known((n) => compact.format(n < 10 ? Math.round(n * 100) / 100 : n));
export const rate = known((n) => `${short(n)}/s`);
export const percent = known((share) => `${Math.round(share * 100)}%`);

export const bytes = known((n) => {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const size = n / 1024 ** power;
  return `${size.toFixed(power && size < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

const UNITS = [
  [365 * 86400, "y"],
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [0.001, "ms"],
];

export const duration = known((seconds) => {
  const [size, unit] = UNITS.find(([size]) => Math.abs(seconds) >= size) ?? [1, "s"];
  const amount = seconds / size;
  return `${Number(amount.toFixed(Math.abs(amount) < 10 ? 1 : 0))} ${unit}`;
});

/** Of an RFC 3339 time in UTC, as are the next two. */
export const moment = known((time) => time.slice(0, 19).replace("T", " "));
export const clock = known((time) => time.slice(11, 19));

export function secondsSince(time, now = Date.now()) {
  return time ? (now - Date.parse(time)) / 1000 : null;
}

export function words(code) {
  return code.replaceAll("_", " ");
}

export function plural(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}
