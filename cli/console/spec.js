// The Spec and the DynamicSpec that a pipeline was last given.

import { call, path, poll } from "./api.js";
import { h, update } from "./dom.js";

export function specTab(root, signal, { graph }) {
  let isShown = false;
  poll(signal, 1000, async () => {
    if (isShown) return;
    const { yaml, version } = await call(path`pipelines/${graph.name}/spec`);
    update(
      root,
      h("div.toolbar", h("span.note", `Version ${version}`)),
      h("pre.spec", yaml.split(/^/m).map(line)),
    );
    isShown = true;
  });
}

function line(text) {
  const [, indent, key, rest] = /^([\s-]*)([\w.-]+:)(\s.*)$/s.exec(text) ?? [];
  return key ? [indent, h("span.field", key), rest] : text;
}
