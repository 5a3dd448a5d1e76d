// The view on a page of its own, which holds every level of every graph.

import { Catalog } from "./catalog.js";
import { html, withCode } from "./elements.js";
import { GraphView } from "./view.js";
/** @import { Overview, Weight } from "./internal" */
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
/** @type {Catalog | undefined} It is made when it is first needed. */
let catalog;

function currentCatalog() {
  const graph = model.graphs[current];
  return graph && (catalog ??= new Catalog(graph));
}

const view = new GraphView(document.body, {
  about: [html("h2", {}, model.title), html("dl", {}, ...factRows)],
  hasAllValues: false,
  overview: () => Promise.resolve(model.graphs[current] ?? "There is no graph here."),
  search: (query, limit) => Promise.resolve(currentCatalog()?.search(query, limit) ?? []),
  ends: (key) => Promise.resolve(currentCatalog()?.ends(key) ?? { producers: [], readers: [] }),
  weight: (key) => Promise.resolve(model.graphs[current]?.weights[key] ?? NO_WEIGHTS),
  reveal({ graph }) {
    if (!graph || graph === current) return;
    [current, catalog] = [graph, undefined];
    void view.update("document");
  },
  save(picture) {
    const href = URL.createObjectURL(new Blob([picture], { type: "image/svg+xml" }));
    html("a", { href, download: `${model.title}.svg` }).click();
  },
});
await view.update("document");
if (model.start?.chain.length) await view.show({ chain: model.start.chain });
