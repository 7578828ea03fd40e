// DOM helpers. Strings are always inserted as text nodes, never parsed as markup.

/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} name
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function createElement(name, attributes = {}, ...children) {
  return populateElement(document.createElement(name), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} name
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function createSvgElement(name, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

/**
 * @param {string} text
 * @param {() => unknown} onClick
 * @param {Attributes} attributes
 */
export function createButton(text, onClick, attributes = {}) {
  const element = createElement("button", { type: "button", ...attributes }, text);
  element.addEventListener("click", onClick);
  return element;
}

/** @param {string} colour */
export function createSwatch(colour) {
  return createElement("span", { class: "swatch", style: `background:${colour}` });
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en-US", { maximumFractionDigits: count < 1000 ? 2 : 0 });
}

/** @param {number} share */
export function formatShare(share) {
  return `${Number((100 * share).toPrecision(3))}%`;
}

/**
 * Scroll `list`, but none of its ancestors, until `item` is visible.
 * @param {Element} list
 * @param {Element} item
 */
export function scrollToItem(list, item) {
  const listBox = list.getBoundingClientRect();
  const itemBox = item.getBoundingClientRect();
  const top = listBox.top + (list.querySelector("thead")?.clientHeight ?? 0);
  if (itemBox.top < top) list.scrollTop -= top - itemBox.top;
  else if (itemBox.bottom > listBox.bottom) list.scrollTop += Math.min(itemBox.bottom - listBox.bottom, itemBox.top - top);
}
