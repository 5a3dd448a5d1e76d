// The bar above the picture: where it is, what is marked in it, and the tools.

import { button, html, MARKS } from "./elements.js";
/** @import { Colouring, Overview, Place, Status } from "./internal" */

export class Toolbar {
  element;
  colours = html("select", { id: "colours", "aria-label": "What the colours show" });
  #path = html("nav", { id: "path", "aria-label": "Enclosing graphs" });
  #count = html("span", { id: "count" });
  #marks = html("span", { id: "marks" });
  #hadNumbers = false;

  /** Each tool is an id, a text, a tooltip and what it does. @param {HTMLElement} field @param {[string, string, string, () => unknown][]} tools */
  constructor(field, tools) {
    const buttons = tools.map(([id, text, title, act]) => button({ id, title, "aria-label": title }, act, text));
    const where = html("div", { class: "where" }, this.#path, this.#count, this.#marks);
    this.element = html("header", {}, where, field, html("div", { class: "tools" }, this.colours, ...buttons));
  }

  get colouring() {
    return /** @type {Colouring} */ (this.colours.value);
  }

  /** @param {Overview} overview @param {boolean} isNew @param {(place: Place) => void} go @param {(query: string) => unknown} find */
  describe({ path, total, folded, cost, marks, numbers }, isNew, go, find) {
    this.#path.replaceChildren(...path.map((step) => button({}, () => go(step), step.name)));
    this.#count.textContent = `${total.toLocaleString("en")} ${total === 1 ? "node" : "nodes"}`;
    this.#count.title = `${folded.toLocaleString("en")} of them are constants or shape arithmetic`;
    const statuses = /** @type {Status[]} */ (Object.keys(MARKS)).filter((status) => marks[status]);
    this.#marks.replaceChildren(
      ...statuses.map((status) => {
        const [{ sign, words }, count] = [MARKS[status], marks[status]?.toLocaleString("en")];
        const title = `List the ${count} ${words}`;
        return button({ class: status, title, "aria-label": title }, () => find(`is:${status}`), `${sign} ${count}`);
      }),
    );
    const isBlamed = Boolean(numbers?.suspects.length);
    const kept = this.colours.value === "numbers" && !isBlamed ? "" : this.colours.value;
    const choices = { findings: "Marks", cost: `Cost: ${cost}`, ...(isBlamed ? { numbers: "Numeric error" } : {}) };
    this.colours.replaceChildren(...Object.entries(choices).map(([value, text]) => html("option", { value }, text)));
    this.colours.value = isBlamed && (isNew || !this.#hadNumbers) ? "numbers" : kept || "findings";
    this.#hadNumbers = Boolean(numbers);
  }

  clear() {
    for (const part of [this.#path, this.#count, this.#marks]) part.replaceChildren();
  }
}
