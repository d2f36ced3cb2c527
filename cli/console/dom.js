// Building and updating the page. Text only ever becomes text nodes: nothing here parses markup.

const HANDLERS = ["onclick", "onsubmit", "onchange", "onpointermove", "onpointerleave"];

/** An HTML element. `tag` may end in classes, as in `td.number`. */
export function h(tag, ...content) {
  return build("http://www.w3.org/1999/xhtml", tag, content);
}

/** The same for SVG. */
export function s(tag, ...content) {
  return build("http://www.w3.org/2000/svg", tag, content);
}

function build(namespace, tag, content) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElementNS(namespace, name);
  element.classList.add(...classes.filter(Boolean));
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) element[key] = value;
    else if (isShown(value)) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...nodes(content));
  return element;
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}

function nodes(content) {
  const shown = content.flat(Number.POSITIVE_INFINITY).filter(isShown);
  return shown.map((item) => (item instanceof Node ? item : document.createTextNode(item)));
}

/** Gives `parent` this content, changing only what differs, so that focus and selection last. */
export function update(parent, ...content) {
  const wanted = nodes(content);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Element) patch(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
}

function patch(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  update(old, [...fresh.childNodes]);
}
