// The search field, and its list of matches.

import { button, html } from "./elements.js";
/** @import { Match } from "./types" */

const TYPING_MILLISECONDS = 120;

/** Enter goes to the next match. @param {(query: string) => Promise<Match[]>} find @param {(match: Match) => void} show */
export function searchField(find, show) {
  const field = html("input", {
    id: "search",
    type: "search",
    placeholder: "Find",
    "aria-label": "Find a block or a node",
  });
  const list = html("div", { id: "matches" });
  let [timer, next] = [0, 0];
  /** @type {Promise<Match[]>} */
  let found = Promise.resolve([]);
  let asked = "";

  const update = async () => {
    if (asked === field.value) return;
    const query = (asked = field.value);
    next = 0;
    const matches = await (found = query.trim() ? find(query) : Promise.resolve([]));
    if (query !== asked) return;
    const rows = matches.map((match, index) =>
      button({}, () => void go(index), html("b", {}, match.title), ` ${match.detail}`),
    );
    list.replaceChildren(...(rows.length || !query.trim() ? rows : [html("p", {}, "No block or node matches.")]));
  };
  /** @param {number} [index] */
  const go = async (index) => {
    await update();
    const matches = await found;
    const chosen = (index ?? next) % matches.length;
    const match = matches[chosen];
    next = chosen + 1;
    [...list.children].forEach((row, at) => row.classList.toggle("chosen", at === chosen));
    list.children[chosen]?.scrollIntoView({ block: "nearest" });
    if (match) show(match);
  };

  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => void update(), TYPING_MILLISECONDS);
  });
  field.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") void go();
  });
  addEventListener("keydown", (event) => {
    if ((event.key === "/" && event.target !== field) || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      field.select();
    }
  });
  return { field, list };
}
