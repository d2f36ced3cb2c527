// Pause, resume and stop.

import { call, path } from "./api.js";
import { h } from "./dom.js";

/** Longer than the server waits for the store. */
const PATIENCE = 20_000;

const ACTIONS = [
  { verb: "Resume", from: ["paused", "stopped"] },
  {
    verb: "Pause",
    from: ["unknown", "working", "draining"],
    effect: "It halts at once. What is in flight is replayed when it resumes, and nothing is lost.",
  },
  {
    verb: "Stop",
    from: ["unknown", "working", "paused"],
    effect: "It stops reading, and writes out what is in flight. Open windows are kept.",
  },
];

export function controls(status, server) {
  const forbidden =
    (server.read_only && "A pipeline under `tailrace run` is stopped with Ctrl-C") ||
    (server.role === "read" && "This needs the admin token");
  const button = ({ verb, from, effect }) => {
    const act = () => send(status.name, verb);
    const onclick = effect ? () => dialog(`${verb} ${status.name}?`, effect, verb, act) : act;
    const disabled = Boolean(forbidden) || !from.includes(status.state);
    return h(
      effect ? "button" : "button.primary",
      { type: "button", disabled, title: forbidden, onclick },
      verb,
    );
  };
  return h("div.controls", ACTIONS.map(button));
}

async function send(name, verb) {
  try {
    await call(path`pipelines/${name}/${verb.toLowerCase()}`, {
      method: "POST",
      patience: PATIENCE,
    });
  } catch (error) {
    dialog(`Could not ${verb.toLowerCase()} ${name}`, error.message);
  }
}

function dialog(title, text, verb, act) {
  const button = (tag, label, then) => {
    const onclick = () => {
      box.close();
      then?.();
    };
    return h(tag, { type: "button", onclick }, label);
  };
  const buttons = [
    button("button", act ? "Cancel" : "Close"),
    act && button("button.primary", verb, act),
  ];
  const box = h("dialog.card", h("h2", title), h("p", text), h("div.controls", buttons));
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
}
