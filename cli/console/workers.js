// The workers, their scores, and the balancer's moves.

import { call, poll } from "./api.js";
import { h, update } from "./dom.js";
import { bytes, count, duration, UNKNOWN, words } from "./format.js";
import { badge, card, gauge, prose, table } from "./widgets.js";

const MOVES_SHOWN = 50;
const CLASS_TONES = { LOW: "quiet", MID: "good", HIGH: "warn" };
const MOVE_TONES = { done: "good", timed_out: "bad", cancelled: "quiet", pending: "quiet" };

export function workersPage(root, signal) {
  poll(signal, 2000, async () => {
    const [workers, balance] = await Promise.all([call("workers"), call("balance")]);
    const scores = new Map(balance.workers.map((score) => [score.id, score]));
    const rows = workers.map((worker) => ({ ...worker, load: scores.get(worker.id) }));
    const finished = balance.history.slice(-MOVES_SHOWN).reverse();
    const moves = [...balance.running, ...balance.pending, ...finished];
    update(
      root,
      h("h1", "Workers"),
      card(null, table(WORKERS, rows, "No worker is connected.")),
      card("Moves", table(MOVES, moves, "Nothing has been moved under this leader.")),
    );
  });
}

function standing({ leaving, load }) {
  if (leaving) return badge("warn", "leaving");
  return load?.class ? badge(CLASS_TONES[load.class], load.class.toLowerCase()) : UNKNOWN;
}

const WORKERS = [
  ["Worker", (w) => [h("span.name", w.id), h("div.reason", w.address)]],
  ["Zone", (w) => w.zone || UNKNOWN],
  ["Load", standing],
  ["Score", (w) => w.load?.score?.toFixed(2) ?? UNKNOWN, "number"],
  ["CPU", (w) => gauge(w.load?.cpu)],
  ["Memory", (w) => gauge(w.memory && (w.memory.buffers + w.memory.state) / w.memory.budget)],
  ["Buffers", (w) => bytes(w.memory?.buffers), "number"],
  ["State", (w) => bytes(w.memory?.state), "number"],
  ["Budget", (w) => bytes(w.memory?.budget), "number"],
  ["Jobs", (w) => count(w.jobs), "number"],
  ["Standbys", (w) => count(w.standbys), "number"],
  ["Heard", (w) => `${duration(w.silent_millis / 1000)} ago`, "number"],
];

const MOVES = [
  ["Pipeline", (move) => move.pipeline],
  ["Computation", (move) => `${move.computation}${move.standby ? " (standby)" : ""}`],
  ["From", (move) => move.from],
  ["To", (move) => move.to],
  ["Cause", (move) => words(move.cause)],
  ["State", (move) => badge(MOVE_TONES[move.state] ?? "warn", move.state)],
  ["Reason", (move) => prose(move.reason), "wide"],
];
