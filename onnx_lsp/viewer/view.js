// The graph view, for an editor's panel or for a page: which blocks are open, and what is in focus.

import { Camera } from "./camera.js";
import { draw, measurer } from "./drawing.js";
import { button, html, svg } from "./elements.js";
import { standaloneSvg } from "./exporting.js";
import { layOut, placesIn } from "./layout.js";
import { numbersReport } from "./numbers.js";
import { searchField } from "./search.js";
/** @import { Box, Cause, Colouring, Host, Layout, Match, Overview, PlacedBox } from "./types" */

export class GraphView {
  #host;
  #camera;
  #viewport = svg("g", { id: "viewport" });
  #canvas = svg("svg", { id: "canvas", "aria-label": "The model's graph" }, this.#viewport);
  #numbers = html("section", { id: "numbers", "aria-label": "The comparison of numbers" });
  #path = html("nav", { id: "path", "aria-label": "Enclosing graphs" });
  #count = html("span", { id: "count" });
  #notice = html("p", { id: "notice", role: "status" });
  #colours = html("select", { id: "colours", "aria-label": "What the colours show" });
  /** @type {Set<string>} The blocks that the user opened. */
  #open = new Set();
  /** @type {string[]} Those that are open only while the cursor is in them. */
  #followed = [];
  /** @type {{ overview: Overview, layout: Layout, places: Map<string, PlacedBox>, state: string } | undefined} */
  #shown;
  #requests = 0;
  #isNewDocument = true;

  /** @param {HTMLElement} parent @param {Host} host */
  constructor(parent, host) {
    this.#host = host;
    const { field, list } = searchField(
      (query) => host.search(query),
      (match) => void this.#find(match),
    );
    /** @param {string} id @param {string} text @param {string} title @param {() => unknown} act */
    const tool = (id, text, title, act) => button({ id, title, "aria-label": title }, act, text);
    const tools = [
      tool("zoom-out", "−", "Zoom out", () => this.#camera.zoom(0.8)),
      tool("zoom-in", "+", "Zoom in", () => this.#camera.zoom(1.25)),
      tool("fit", "Fit", "Show the whole picture", () => this.#shown && this.#camera.fit(this.#shown.layout)),
      tool("reset", "Reset", "Close the blocks, as at first", () => void this.update("document")),
      tool("export", "SVG", "Export the picture as SVG", () => this.export()),
    ];
    if (host.showActions) {
      const focused = () => this.#viewport.querySelector(".box.focus");
      tools.unshift(tool("actions", "Actions", "Extract or change what is selected", () => this.#act(focused())));
      this.#canvas.addEventListener("contextmenu", (event) => {
        event.preventDefault();
        this.#act(/** @type {Element} */ (event.target).closest(".box"));
      });
    }
    const header = html("header", {}, this.#path, this.#count, field, this.#colours, ...tools);
    parent.append(html("main", {}, this.#numbers, header, list, this.#notice, this.#canvas));
    this.#camera = new Camera(this.#canvas, this.#viewport);
    this.#colours.addEventListener("change", () => this.#paint());
  }

  /** @param {Cause} cause @param {{ anchor?: string, focus?: string[] }} wishes The anchor stays where it is on the screen. */
  async update(cause, { anchor, focus } = {}) {
    const [request, follow] = [++this.#requests, cause === "cursor"];
    this.#isNewDocument ||= cause === "document";
    const known = this.#isNewDocument ? undefined : this.#shown?.overview.graph;
    const query = known ? { graph: known, open: [...this.#open, ...this.#followed], follow } : {};
    const overview = await this.#host.overview(query);
    if (request !== this.#requests) return;
    if (typeof overview === "string") return this.#showNotice(overview);
    const earlier = known === overview.graph ? this.#shown : undefined;
    if (!earlier) [this.#open, this.#followed, this.#isNewDocument] = [new Set(overview.open), [], false];
    else if (follow && overview.focus.length) this.#followed = overview.focus.slice(0, -1);
    const open = new Set([...this.#open, ...this.#followed]);
    const state = JSON.stringify([overview.version, [...open].sort()]);
    const chain = focus ?? overview.focus;
    if (!earlier || cause === "content" || state !== earlier.state) {
      const layout = layOut(overview.levels, open, measurer(this.#canvas));
      this.#shown = { overview, layout, places: new Map(placesIn(layout)), state };
      this.#describe(overview, earlier?.overview);
      this.#paint();
      if (earlier) this.#hold(earlier.places, anchor ? [anchor] : chain);
      else this.#camera.open(layout);
    }
    const inFocus = this.#focusOn(chain);
    const wanted = anchor ? this.#shown?.places.get(anchor) : inFocus;
    if (wanted && (earlier ? cause !== "reveal" || anchor || focus : chain.length === 1))
      this.#camera.bringIntoView(wanted);
  }

  export() {
    if (this.#shown) this.#host.save(standaloneSvg(this.#viewport, this.#shown.layout));
  }

  /** @param {Map<string, PlacedBox>} earlier @param {string[]} chain */
  #hold(earlier, chain) {
    const id = chain.findLast((each) => earlier.has(each) && this.#shown?.places.has(each)) ?? "";
    const [before, after] = [earlier.get(id), this.#shown?.places.get(id)];
    if (before && after) this.#camera.pan(before.x + before.width / 2 - after.x - after.width / 2, before.y - after.y);
  }

  /** On the innermost of these boxes that is drawn. @param {string[]} chain */
  #focusOn(chain) {
    const focus = chain.findLast((id) => this.#shown?.places.has(id));
    for (const each of /** @type {NodeListOf<SVGElement>} */ (this.#viewport.querySelectorAll(".box, .edge"))) {
      const { id, source, target } = each.dataset;
      each.classList.toggle("focus", focus !== undefined && [id, source, target].includes(focus));
    }
    return this.#shown?.places.get(focus ?? "");
  }

  #paint() {
    if (!this.#shown) return;
    const focus = /** @type {SVGElement | null} */ (this.#viewport.querySelector(".box.focus"))?.dataset.id;
    const keyboard = document.activeElement instanceof SVGElement ? document.activeElement.dataset.id : undefined;
    const drawn = draw(this.#shown.layout, {
      colouring: /** @type {Colouring} */ (this.#colours.value),
      choose: (box, takeFocus) => this.#choose(box, takeFocus),
      enter: (place, takeFocus) => this.#host.reveal(place, takeFocus),
    });
    this.#viewport.replaceChildren(...drawn);
    this.#focusOn(focus ? [focus] : []);
    const boxes = /** @type {NodeListOf<SVGElement>} */ (this.#viewport.querySelectorAll(".box"));
    if (keyboard) [...boxes].find(({ dataset }) => dataset.id === keyboard)?.focus({ preventScroll: true });
  }

  /** @param {Box} box @param {boolean} takeFocus */
  #choose(box, takeFocus) {
    this.#host.select?.(box);
    for (const id of this.#followed.splice(0)) this.#open.add(id);
    if (box.kind !== "block") {
      this.#focusOn([box.id]);
      return this.#host.reveal({ position: box.range?.start ?? null }, takeFocus);
    }
    if (!this.#open.delete(box.id)) this.#open.add(box.id);
    void this.update("reveal", { anchor: box.id, focus: [box.id] });
  }

  /** @param {Element | null} drawn */
  #act(drawn) {
    const box = this.#shown?.places.get(drawn?.getAttribute("data-id") ?? "")?.box;
    this.#notice.textContent = box ? "" : "Select a block or a node first.";
    if (box) this.#host.showActions?.(box);
  }

  /** @param {Match} match */
  async #find({ chain }) {
    this.#followed = chain.slice(0, -1);
    await this.update("reveal", { focus: chain });
    const box = this.#shown?.places.get(chain.at(-1) ?? "")?.box;
    if (box) this.#host.select?.(box);
    if (box?.kind === "node") this.#host.reveal({ position: box.range?.start ?? null }, false);
  }

  /** @param {Overview} overview @param {Overview} [earlier] */
  #describe({ path, total, folded, cost, numbers }, earlier) {
    this.#path.replaceChildren(...path.map((step) => button({}, () => this.#host.reveal(step, false), step.name)));
    this.#count.textContent = `${total.toLocaleString("en")} ${total === 1 ? "node" : "nodes"}`;
    this.#count.title = `${folded.toLocaleString("en")} of them are constants or shape arithmetic, and are folded away`;
    this.#notice.textContent = "";
    /** @param {import("./types").Place} suspect */
    const show = (suspect) => this.#host.reveal({ ...suspect, follow: true }, false);
    this.#numbers.replaceChildren(...(numbers ? numbersReport(numbers, show) : []));
    const isBlamed = Boolean(numbers?.suspects.length);
    const kept = this.#colours.value === "numbers" && !isBlamed ? "" : this.#colours.value;
    const choices = { findings: "Errors", cost: `Cost: ${cost}`, ...(isBlamed ? { numbers: "Numeric error" } : {}) };
    this.#colours.replaceChildren(...Object.entries(choices).map(([value, text]) => html("option", { value }, text)));
    this.#colours.value = isBlamed && !earlier?.numbers ? "numbers" : kept || "findings";
  }

  /** @param {string} text */
  #showNotice(text) {
    this.#shown = undefined;
    for (const part of [this.#viewport, this.#path, this.#count, this.#numbers]) part.replaceChildren();
    this.#notice.textContent = text;
  }
}
