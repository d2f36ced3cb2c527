// The frame: signing in, and choosing the page that the address names.

import { call, events, outages, poll, setToken } from "./api.js";
import { h, update } from "./dom.js";
import { overviewPage } from "./overview.js";
import { pipelinePage } from "./pipeline.js";
import { links } from "./widgets.js";
import { workersPage } from "./workers.js";

const byId = (id) => document.getElementById(id);

/** What `/server` last said. Null while nobody is signed in. */
let server = null;
let page = { key: null, leaving: new AbortController() };

/** `make(root, signal)` draws the page, and may return a function that is told of its tab. */
function open(key, title, make) {
  if (page.key === key) return;
  page.leaving.abort();
  const [root, leaving] = [h("div"), new AbortController()];
  byId("page").replaceChildren(root);
  document.title = `${title} · Tailrace`;
  page = { key, leaving, showTab: make(root, leaving.signal) };
}

function route() {
  if (!server) return;
  const [section, name, tab] = location.hash.split("/").slice(1);
  update(
    byId("sections"),
    links([
      ["#/", "Pipelines", section !== "workers"],
      ["#/workers", "Workers", section === "workers"],
    ]),
  );
  if (section === "workers") {
    open("workers", "Workers", workersPage);
  } else if (section === "pipelines" && name) {
    open(`pipelines/${name}`, name, (root, signal) => pipelinePage(root, signal, name, server));
    page.showTab(tab);
  } else {
    open("overview", "Pipelines", overviewPage);
  }
}

async function enter() {
  server = await call("server");
  const role = { admin: "admin", read: "read-only" }[server.role];
  update(
    byId("session"),
    h("span", `v${server.version}`),
    role && [h("span", role), h("button", { type: "button", onclick: signOut }, "Sign out")],
  );
  route();
}

function signOut() {
  server = null;
  setToken(null);
  update(byId("sections"));
  update(byId("session"));
  open("sign-in", "Sign in", signInPage);
}

function signInPage(root) {
  const token = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(token.value.trim());
    enter().catch((error) => update(problem, error.message));
  };
  root.append(
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h("p", "The read-only token shows everything. The admin token can also pause and stop."),
      h("label", "Token", token),
      problem,
      h("button.primary", "Sign in"),
    ),
  );
  token.focus();
}

events.addEventListener("unauthenticated", signOut);
events.addEventListener("outage", () => {
  const [why] = outages.values();
  update(byId("outage"), why && `Not up to date: ${why}. Trying again…`);
});
window.addEventListener("hashchange", route);
open("start", "Connecting", (_, signal) => {
  poll(signal, 1000, enter);
});
