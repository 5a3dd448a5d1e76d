// Whatever comes from the model is set as text, never as markup.

/** @typedef {Record<string, string | number>} Attributes */

/** The sign and the words for each status. */
export const MARKS = {
  error: { sign: "✕", words: "with errors" },
  added: { sign: "+", words: "added" },
  removed: { sign: "−", words: "removed" },
  changed: { sign: "≠", words: "changed" },
  difference: { sign: "≠", words: "unlike the reference" },
  target: { sign: "⊘", words: "that a target refuses, or keeps off the GPU" },
  warning: { sign: "!", words: "with warnings" },
  note: { sign: "i", words: "with notes" },
};

/** @template {Element} Made @param {Made} made @param {Attributes} attributes @param {(Node | string)[]} children */
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @template {keyof SVGElementTagNameMap} Tag @param {Tag} tag @param {Attributes} attributes @param {(Node | string)[]} children */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {Attributes} attributes @param {(Node | string)[]} children */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {Attributes} attributes @param {() => unknown} act @param {(Node | string)[]} children */
export function button(attributes, act, ...children) {
  const made = html("button", attributes, ...children);
  made.addEventListener("click", act);
  return made;
}

/** A message of ours, which has names between backticks. @param {string} message */
export function withCode(message) {
  return message.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

/** @param {number} share */
export function percent(share) {
  return share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}
