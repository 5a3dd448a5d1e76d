// The search field, and its list of matches.

import { button, html } from "./elements.js";
/** @import { Match } from "./internal" */

const TYPING_MILLISECONDS = 120;
const FIRST_MATCHES = 50;

export class Search {
  field = html("input", {
    id: "search",
    type: "search",
    placeholder: "Find",
    "aria-label": "Find",
    title: "A name, an operator, or a pattern such as layer.*/Add or MatMul > Add",
  });
  list = html("div", { id: "matches" });
  #find;
  #show;
  /** @type {Promise<Match[]>} */
  #found = Promise.resolve([]);
  #asked = "";
  #chosen = -1;

  /** Enter goes to the next match, and with Shift to the one before. */
  /** @param {(query: string, limit: number) => Promise<Match[]>} find @param {(match: Match, takeFocus: boolean) => void} show */
  constructor(find, show) {
    this.#find = find;
    this.#show = show;
    let timer = 0;
    this.field.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(() => void this.#follow(), TYPING_MILLISECONDS);
    });
    this.field.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter")
        void this.#follow().then(() => this.#go(shiftKey ? Math.max(this.#chosen, 0) - 1 : this.#chosen + 1));
    });
    addEventListener("keydown", (event) => {
      const isTyped = event.target instanceof HTMLInputElement;
      if ((event.key === "/" && !isTyped) || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
        event.preventDefault();
        this.field.select();
      }
    });
  }

  /** An empty query clears it. @param {string} query */
  async set(query) {
    this.field.value = query;
    await this.#follow();
    await this.#go(0);
  }

  /** Asks again, as after an edit. */
  async renew(limit = FIRST_MATCHES) {
    const query = (this.#asked = this.field.value);
    const asked = (this.#found = query.trim() ? this.#find(query, limit + 1) : Promise.resolve([]));
    const matches = await asked;
    if (asked !== this.#found) return;
    this.#found = Promise.resolve(matches.slice(0, limit));
    const rows = matches
      .slice(0, limit)
      .map(({ title, detail }, index) =>
        button({ class: "match" }, () => this.#go(index, true), html("b", {}, title), ` ${detail}`),
      );
    const more = button({ class: "link" }, () => this.renew(10 * limit), `These are the first ${limit}. Show more`);
    const count = html(
      "p",
      { role: "status" },
      `${matches.length || "No"} ${matches.length === 1 ? "match" : "matches"}`,
    );
    this.list.replaceChildren(...(query.trim() ? [matches.length > limit ? more : count, ...rows] : []));
  }

  async #follow() {
    if (this.#asked === this.field.value) return;
    this.#chosen = -1;
    await this.renew();
  }

  /** @param {number} index */
  async #go(index, takeFocus = false) {
    const matches = await this.#found;
    const [rows, match] = [[...this.list.querySelectorAll(".match")], matches.at(index % matches.length)];
    if (!match) return;
    this.#chosen = matches.indexOf(match);
    rows.forEach((row, at) => row.classList.toggle("chosen", at === this.#chosen));
    rows[this.#chosen]?.scrollIntoView({ block: "nearest" });
    this.#show(match, takeFocus);
  }
}
