// The view on a page of its own, which holds every level of every graph.

import { detailsOf } from "./drawing.js";
import { html } from "./elements.js";
import { GraphView } from "./view.js";
/** @import { Box, Level, Match, Overview } from "./types" */
/** @typedef {{ title: string, facts: [string, string][], graphs: Record<string, Overview> }} Model */

const MATCHES = 50;

/** @returns {Promise<Model>} */
async function unpacked() {
  const bytes = Uint8Array.from(atob(document.getElementById("model")?.textContent ?? ""), (each) =>
    each.charCodeAt(0),
  );
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {Record<string, Level>} levels @param {string[]} words @param {Box[]} around @returns {Generator<Match>} */
function* matchesIn(levels, words, around = []) {
  const path =
    around
      .filter(({ id }) => /^block:[^#]*$/.test(id))
      .at(-1)
      ?.id.slice("block:".length) ?? "";
  /** @param {string[]} texts */
  const has = (texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
  for (const box of levels[around.at(-1)?.id ?? "root"]?.boxes ?? []) {
    if (box.kind !== "port" && has([path, box.title, box.name, ...(box.notes ?? [])]) && !has([path])) {
      yield { title: box.title, detail: path || box.name, chain: [...around, box].map(({ id }) => id) };
    }
    if (box.kind === "block") yield* matchesIn(levels, words, [...around, box]);
  }
}

const model = await unpacked();
const details = html("section", { id: "details" });
const factRows = model.facts.flatMap(([heading, line]) => [
  ...(heading ? [html("dt", {}, heading)] : []),
  html("dd", {}, line),
]);
document.body.append(html("aside", {}, html("h1", {}, model.title), html("dl", {}, ...factRows), details));
let current = "main";

const view = new GraphView(document.body, {
  overview: () => Promise.resolve(model.graphs[current] ?? "There is no graph here."),
  search(query) {
    const found = [];
    for (const match of matchesIn(model.graphs[current]?.levels ?? {}, query.toLowerCase().split(/\s+/))) {
      if (found.push(match) === MATCHES) break;
    }
    return Promise.resolve(found);
  },
  reveal({ graph }) {
    if (!graph) return;
    current = graph;
    void view.update("document");
  },
  select(box) {
    const [title = "", ...rest] = detailsOf(box);
    details.replaceChildren(html("h2", {}, title), ...rest.map((line) => html("p", {}, line)));
  },
  save(picture) {
    const href = URL.createObjectURL(new Blob([picture], { type: "image/svg+xml" }));
    html("a", { href, download: `${model.title}.svg` }).click();
  },
});
await view.update("document");
