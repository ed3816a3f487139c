// Building the page. Every string becomes a text node or an attribute, so no name or error is ever read as markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "line"]);
const HANDLERS = ["onclick", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

/**
 * @param {string} selector A tag with its classes, such as "p.note".
 * @param {Attributes} attributes A function is an event's handler.
 * @param {...Child} children
 * @returns {Element}
 */
export function h(selector, attributes, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Reflect.set(element, name, value);
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Changes only what differs, so that focus, scrolling and selected text outlast a refresh.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const focused = document.activeElement?.id;
  patchChildren(parent, nodes(children));
  if (focused && document.activeElement?.id !== focused) {
    document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @param {Event} event
 * @returns {string} What the field that it came from holds.
 */
export function valueOf({ target }) {
  return target instanceof HTMLInputElement || target instanceof HTMLSelectElement ? target.value : "";
}

/**
 * @param {string} label
 * @param {string[]} headings One that starts with ">" is aligned to the right.
 * @param {Element[]} rows
 * @returns {Element}
 */
export function table(label, headings, rows) {
  const heading = (/** @type {string} */ text) =>
    h(text.startsWith(">") ? "th.number" : "th", { scope: "col" }, text.replace(">", ""));
  return h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, headings.map(heading))), h("tbody", {}, rows));
}

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodes(children) {
  return children.flat().flatMap((child) => (typeof child === "string" ? [new Text(child)] : child || []));
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  wanted.forEach((node, at) => {
    const old = parent.childNodes[at];
    if (old instanceof Element && node instanceof Element && old.tagName === node.tagName && old.id === node.id) {
      patchElement(old, node);
    } else if (!old) {
      parent.append(node);
    } else if (!old.isEqualNode(node)) {
      old.replaceWith(node);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {Element} old
 * @param {Element} wanted
 */
function patchElement(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(wanted, name));
  patchChildren(old, [...wanted.childNodes]);
}
