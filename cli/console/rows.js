// Users' own rows: a stream's tail, and a key's state.

import { call, path, poll } from "./api.js";
import { h, update } from "./dom.js";
import { empty, table } from "./widgets.js";

const ROWS_KEPT = 100;
const MAX_CHARACTERS = 2000;
/** A look-up reads the partition's log. */
const STATE_PATIENCE = 40_000;

function rowTable(rows, nothing) {
  const cell = (row, name) => {
    const value = Object.hasOwn(row, name) ? row[name] : null;
    if (value === null) return h("span.null", "null");
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;
  };
  const names = [...new Set(rows.flatMap(Object.keys))];
  if (rows.length > 0 && names.length === 0) {
    return empty("Rows are coming, but nothing reads any of their columns.");
  }
  return table(
    names.map((name) => [name, (row) => cell(row, name), "data"]),
    rows,
    nothing,
  );
}

function choice(label, names, onchange) {
  const select = h(
    "select",
    { onchange },
    names.map((name) => h("option", name)),
  );
  return [h("label", label, select), select];
}

export function tailTab(root, signal, { graph }) {
  let tail = { cursor: "", rows: [] };
  let isFrozen = false;
  const results = h("div.rows", empty("Waiting for rows…"));
  const [label, stream] = choice(
    "Stream",
    graph.streams.map(({ name }) => name),
    () => {
      tail = { cursor: "", rows: [] };
      update(results, empty("Waiting for rows…"));
    },
  );
  const onclick = ({ target }) => {
    isFrozen = !isFrozen;
    update(target, isFrozen ? "Follow" : "Freeze");
  };
  const note = h(
    "span.note",
    "A sample, newest first, of the columns that the pipeline uses. Rows may not be committed yet.",
  );
  root.append(
    h("div.toolbar", label, h("button", { type: "button", onclick }, "Freeze"), note),
    results,
  );

  poll(signal, 500, async () => {
    if (isFrozen) return;
    const asked = tail;
    const address = path`pipelines/${graph.name}/streams/${stream.value}/tail?cursor=${asked.cursor}`;
    const { rows, cursor, state } = await call(address, { exact: true });
    if (tail !== asked || isFrozen) return;
    tail = { cursor, rows: [...rows.reverse(), ...tail.rows].slice(0, ROWS_KEPT) };
    const nothing =
      state === "working" ? "Waiting for rows…" : `The pipeline is ${state}, so no rows come.`;
    update(results, rowTable(tail.rows, nothing));
  });
}

export function stateTab(root, _, { graph }) {
  const transforms = graph.nodes.filter((node) => node.key);
  if (transforms.length === 0) {
    root.append(empty("This pipeline has no transform, so it keeps no state."));
    return;
  }
  const [fields, results] = [h("span.fields"), h("div.rows")];
  let lookUps = 0;
  const showFields = () => {
    const { key } = transforms[computation.selectedIndex];
    fields.replaceChildren(
      ...key.map((column) => h("label", column, h("input", { placeholder: "a value, or null" }))),
    );
    lookUps += 1;
    update(results, empty("Look up one key's committed state."));
  };
  const [label, computation] = choice(
    "Computation",
    transforms.map(({ name }) => name),
    showFields,
  );
  const onsubmit = async (event) => {
    event.preventDefault();
    const key = new URLSearchParams(
      [...fields.querySelectorAll("input")].map(({ value }) => ["key", value]),
    );
    const address = path`pipelines/${graph.name}/computations/${computation.value}/state`;
    lookUps += 1;
    const mine = lookUps;
    update(results, empty("Reading…"));
    const shown = await call(`${address}?${key}`, { exact: true, patience: STATE_PATIENCE }).then(
      (rows) => rowTable(rows, "This key has no state."),
      (error) => h("p.empty.problem", error.message),
    );
    if (mine === lookUps) update(results, shown);
  };
  root.append(
    h("form.toolbar", { onsubmit }, label, fields, h("button.primary", "Look up")),
    results,
  );
  showFields();
}
