// Calls to the server that this page came from.

const TOKEN = "tailrace-token";
/** Longer than any call should take, so that a frozen server shows as an outage. */
const PATIENCE = 10_000;

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Fires `unauthenticated` when the token is refused, and `outage` when `outages` changes. */
export const events = new EventTarget();
/** Why each failing poll last failed. */
export const outages = new Map();

/** It lasts as long as the tab, and is never a cookie, which other pages could make it send. */
export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

/** A template tag that escapes each value as one part of an address. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** With `exact`, numbers keep their digits, to be shown with `JSON.stringify`. */
export async function call(address, { method = "GET", exact = false, patience = PATIENCE } = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  let response;
  let body;
  try {
    const signal = AbortSignal.timeout(patience);
    response = await fetch(`api/v1/${address}`, { method, headers, signal });
    body = JSON.parse(await response.text(), exact ? keepDigits : undefined);
  } catch {
    throw new Refusal("unreachable", "the server does not answer");
  }
  if (response.ok) return body;
  if (response.status === 401) events.dispatchEvent(new Event("unauthenticated"));
  throw new Refusal(body.code, body.error);
}

function keepDigits(_, value, context) {
  return typeof value === "number" && context?.source ? JSON.rawJSON(context.source) : value;
}

/** Runs `look` now, and again `interval` ms after each end, until `signal` aborts. */
export async function poll(signal, interval, look) {
  const report = (why) => {
    if (why) outages.set(look, why);
    else outages.delete(look);
    events.dispatchEvent(new Event("outage"));
  };
  signal.addEventListener("abort", () => report(null));
  while (!signal.aborted) {
    try {
      if (!document.hidden) await look();
      report(null);
    } catch (error) {
      if (!(error instanceof Refusal)) reportError(error);
      if (!signal.aborted) report(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}
