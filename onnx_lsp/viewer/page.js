// The view on a page of its own, which holds every level of every graph.

import { Catalog } from "./catalog.js";
import { html, withCode } from "./elements.js";
import { GraphView } from "./view.js";
/** @import { Match, Overview, Weight } from "./internal" */
/**
 * @typedef {object} Model
 * @property {string} title
 * @property {[string, string][]} facts
 * @property {Record<string, Overview & { weights: Record<string, Weight | string> }>} graphs
 * @property {{ graph: string, chain: string[] } | null} start
 */

const NO_WEIGHTS = "This page holds no weights. Write it with `info --html FILE --weights`, or with `:OnnxGraph!`.";

/** @returns {Promise<Model>} */
async function unpacked() {
  const text = atob(document.getElementById("model")?.textContent ?? "");
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const model = await unpacked();
const factRows = model.facts.flatMap(([heading, line]) => [
  ...(heading ? [html("dt", {}, heading)] : []),
  html("dd", {}, ...withCode(line)),
]);
let current = model.start?.graph ?? "main";
/** @type {Map<string, Catalog>} Each is made when it is first needed. */
const catalogs = new Map();
// A model may call a weight `constructor`.
for (const { weights } of Object.values(model.graphs)) Object.setPrototypeOf(weights, null);

/** @param {string} graph */
function catalogOf(graph) {
  const overview = model.graphs[graph];
  if (overview && !catalogs.has(graph)) catalogs.set(graph, new Catalog(overview));
  return catalogs.get(graph);
}

/** Exact names come first, and then the graph on the screen before the others. @param {string} query @param {number} limit */
function searchEveryGraph(query, limit) {
  /** @type {[Match[], Match[]]} */
  const [exact, others] = [[], []];
  for (const graph of new Set([current, ...Object.keys(model.graphs)])) {
    const where = graph === current ? "" : ` in ${graph === "main" ? "the main graph" : graph.replace(":", " ")}`;
    /** @param {Match[]} matches */
    const placed = (matches = []) => matches.map((match) => ({ ...match, graph, detail: match.detail + where }));
    const found = catalogOf(graph)?.search(query, Math.max(limit - others.length, 0));
    exact.push(...placed(found?.exact.slice(0, limit)));
    others.push(...placed(found?.others));
  }
  return [...exact, ...others].slice(0, limit);
}

const view = new GraphView(document.body, {
  about: [html("h2", {}, model.title), html("dl", {}, ...factRows)],
  hasAllValues: false,
  overview: () => Promise.resolve(model.graphs[current] ?? "There is no graph here."),
  search: (query, limit) => Promise.resolve(searchEveryGraph(query, limit)),
  ends: (key) => Promise.resolve(catalogOf(current)?.ends(key) ?? { producers: [], readers: [] }),
  weight: (key) => Promise.resolve(model.graphs[current]?.weights[key] ?? NO_WEIGHTS),
  reveal({ graph }) {
    if (!graph || graph === current) return;
    current = graph;
    void view.update("document");
  },
  save(picture) {
    const href = URL.createObjectURL(new Blob([picture], { type: "image/svg+xml" }));
    html("a", { href, download: `${model.title}.svg` }).click();
  },
});
await view.update("document");
if (model.start?.chain.length) await view.show({ chain: model.start.chain });
