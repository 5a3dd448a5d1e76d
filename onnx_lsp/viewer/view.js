// The graph view, for an editor's panel or for a page: which blocks are open, and what is selected.

import { Camera } from "./camera.js";
import { measurer } from "./drawing.js";
import { button, html, svg } from "./elements.js";
import { standaloneSvg } from "./exporting.js";
import { showMenu } from "./menu.js";
import { numbersReport } from "./numbers.js";
import { boxDetails, valueDetails } from "./panel.js";
import { Picture } from "./picture.js";
import { canOpen } from "./scene.js";
import { Search } from "./search.js";
import { Toolbar } from "./toolbar.js";
import { Walk } from "./walking.js";
/** @import { Activation } from "./drawing.js" */
/** @import { Action, Box, Cause, Host, Match, Overview, Place, Point, Selection } from "./internal" */

const DOUBLE_CLICK_MILLISECONDS = 300;
const PAUSE_MILLISECONDS = 2000;
const WIDE_WINDOW = "(width >= 760px)";

export class GraphView {
  #host;
  #camera;
  #search;
  #toolbar;
  #walk = new Walk();
  #viewport = svg("g", { id: "viewport" });
  #canvas = svg("svg", { id: "canvas", tabindex: 0, "aria-label": "The model's graph" }, this.#viewport);
  #numbers = html("section", { id: "numbers", "aria-label": "The comparison of numbers" });
  #notice = html("p", { id: "notice", role: "status" });
  #panel = html("aside", { id: "details", "aria-label": "The selection" });
  /** @type {Set<string>} The blocks that the user opened. */
  #open = new Set();
  /** @type {string[]} Those that are open only while the cursor or a match is in them. */
  #followed = [];
  #isUnfolded = false;
  /** @type {Picture | undefined} */
  #picture;
  /** @type {Selection} */
  #selection = { chain: [] };
  /** What the picture and the panel were last made of. */
  #states = { picture: "", panel: "" };
  /** @type {(() => void) | undefined} It shows a match of Find, once that match's graph is on the screen. */
  #onArrival;
  #requests = 0;
  /** What the request under way was to show. One that overtakes it must show that too. */
  #owed = { follow: false, isChanged: false };
  #isNewDocument = true;
  #steps = Promise.resolve();

  /** @param {HTMLElement} parent @param {Host} host */
  constructor(parent, host) {
    this.#host = host;
    this.#search = new Search(
      (query, limit) => host.search(query, limit),
      (match, takeFocus) => this.#showMatch(match, takeFocus),
    );
    this.#toolbar = new Toolbar(this.#search.field, [
      ["unfold", "Shapes", "Show the nodes that compute shapes and constants", () => this.#unfold(!this.#isUnfolded)],
      ["info", "Details", "Show or hide the details", () => this.#showPanel(Boolean(this.#panel.hidden))],
      ["actions", "Actions", "Act on what is selected", () => this.#showMenu(this.#selection.chain)],
      ["zoom-out", "−", "Zoom out", () => this.#camera.zoom(0.8)],
      ["zoom-in", "+", "Zoom in", () => this.#camera.zoom(1.25)],
      ["fit", "Fit", "Show the whole picture", () => this.#picture && this.#camera.fit(this.#picture.layout)],
      ["reset", "Reset", "Close the blocks, as at first", () => this.update("document")],
      ["export", "SVG", "Export the picture as SVG", () => this.export()],
    ]);
    const stage = html("div", { id: "stage" }, this.#canvas, this.#panel);
    parent.append(html("main", {}, this.#numbers, this.#toolbar.element, this.#search.list, this.#notice, stage));
    this.#camera = new Camera(this.#canvas, this.#viewport);
    this.#showPanel(Boolean(host.about) && matchMedia(WIDE_WINDOW).matches);
    this.#toolbar.colours.addEventListener("change", () => this.#paint());
    this.#canvas.addEventListener("contextmenu", (event) => {
      event.preventDefault();
      this.#showMenu(this.#chainAt(event.target) ?? this.#selection.chain, event.button === 2 ? event : undefined);
    });
    this.#canvas.addEventListener("keydown", (event) => this.#press(event));
    // Tab may lead to a box that is off the screen.
    this.#canvas.addEventListener("focusin", ({ target }) => {
      const placed = this.#picture?.placeOf(this.#chainAt(target) ?? []);
      if (placed && target instanceof Element && target.matches(":focus-visible")) this.#camera.bringIntoView(placed);
    });
    this.#search.field.addEventListener("keydown", ({ key }) => key === "ArrowDown" && this.#takeFocus());
  }

  /** @param {Cause} cause @param {{ anchor?: string[], selection?: Selection, exact?: boolean, hasCursorMoved?: boolean }} wishes The anchor stays where it is on the screen. */
  async update(cause, { anchor, selection, exact, hasCursorMoved = cause === "cursor" } = {}) {
    const request = ++this.#requests;
    const { follow, isChanged } = (this.#owed = {
      follow: hasCursorMoved || (this.#owed.follow && !selection && !anchor),
      isChanged: cause === "content" || this.#owed.isChanged,
    });
    this.#isNewDocument ||= cause === "document";
    if (this.#isNewDocument) this.#isUnfolded = false;
    if (selection) this.#selection = selection;
    const known = this.#isNewDocument ? undefined : this.#picture?.overview.graph;
    const query = known ? { graph: known, open: [...this.#open, ...this.#followed], follow: follow || exact } : {};
    const overview = await this.#host.overview({ ...query, unfold: this.#isUnfolded, exact });
    if (request !== this.#requests) return;
    this.#owed = { follow: false, isChanged: false };
    if (typeof overview === "string") return this.#showNotice(overview);
    const renew = () => request === this.#requests && this.update("reveal", { exact: true });
    if (overview.isProvisional) setTimeout(() => void renew(), PAUSE_MILLISECONDS);
    const earlier = known === overview.graph ? this.#picture : undefined;
    const isEdited = earlier?.overview.version !== overview.version;
    if (!earlier) {
      [this.#open, this.#followed, this.#isNewDocument] = [new Set(overview.open), [], false];
      if (!this.#onArrival) void this.#search.set("");
    } else if (follow && overview.focus.length) this.#followed = overview.focus.slice(0, -1);
    if (earlier && (isEdited || isChanged)) void this.#search.renew();
    const hasMoved = exact && overview.focus.at(-1) === this.#selection.chain.at(-1); // into another block
    if (!earlier || follow || isEdited || hasMoved) this.#selection = { chain: overview.focus };
    if (hasMoved && this.#followed.length) this.#followed = overview.focus.slice(0, -1);
    const { chain } = this.#selection;
    const open = new Set([...this.#open, ...this.#followed]);
    const state = JSON.stringify([overview.version, overview.isProvisional, this.#isUnfolded, [...open].sort()]);
    if (!earlier || isChanged || state !== this.#states.picture) {
      this.#states.picture = state;
      const picture = (this.#picture = new Picture(overview, open, this.#isUnfolded, measurer(this.#canvas)));
      this.#describe(overview, !earlier);
      this.#paint();
      if (earlier) this.#hold(earlier, picture, anchor ?? chain);
      else this.#camera.open(picture.layout);
    }
    this.#showSelection();
    const isWanted = earlier ? follow || isEdited || anchor || selection : chain.length === 1;
    if (isWanted) this.#bringIntoView(anchor ?? chain);
    else if (!earlier) this.#bringIntoView(this.#picture?.startingPlace?.chain ?? []);
    const arrive = this.#onArrival;
    this.#onArrival = undefined;
    arrive?.();
  }

  /** @param {Match} match @param {boolean} takeFocus */
  #showMatch(match, takeFocus) {
    const show = () => void this.show({ ...match, isValue: match.value !== undefined }, { takeFocus, isOnward: false });
    if (!match.graph || match.graph === this.#picture?.overview.graph) return show();
    this.#onArrival = show;
    this.#host.reveal({ graph: match.graph }, false);
  }

  /** Selects a box or a value. The blocks around it open, and with `isOnward` those around the last one stay so. */
  /** @param {Selection} selection */
  async show(selection, { takeFocus = false, isOnward = true } = {}) {
    const around = selection.chain.slice(0, -1);
    this.#followed = [...around, ...(isOnward ? this.#selection.chain.slice(0, -1) : [])];
    this.#showPanel(true, false);
    await this.update("reveal", { selection });
    const box = this.#picture?.overview.levels[around.at(-1) ?? "root"]?.boxes.find(
      ({ id }) => id === selection.chain.at(-1),
    );
    if (box?.isFolded && !this.#isUnfolded) await this.#unfold(true);
    if (takeFocus) this.#takeFocus();
    if (box?.kind === "node" && !selection.isValue) this.#host.reveal({ position: box.range?.start ?? null }, false);
  }

  export() {
    if (this.#picture) this.#host.save(standaloneSvg(this.#viewport, this.#picture.layout));
  }

  /** @param {boolean} isUnfolded */
  #unfold(isUnfolded) {
    this.#isUnfolded = isUnfolded;
    return this.update("reveal", { anchor: this.#selection.chain });
  }

  /** @param {Picture} earlier @param {Picture} now @param {string[]} chain */
  #hold(earlier, now, chain) {
    const [old, places] = [earlier.layout.places, now.layout.places];
    const id =
      [...old.keys()]
        .slice(0, 1)
        .concat(chain)
        .findLast((each) => old.has(each) && places.has(each)) ?? "";
    const [before, after] = [old.get(id), places.get(id)];
    if (before && after) this.#camera.pan(before.x + before.width / 2 - after.x - after.width / 2, before.y - after.y);
  }

  /** @param {string[]} chain */
  #bringIntoView(chain) {
    const placed = this.#picture?.placeOf(chain);
    if (placed) this.#camera.bringIntoView(placed);
  }

  #paint() {
    const picture = this.#picture;
    const keyboard = this.#chainAt(document.activeElement);
    picture?.paint(this.#viewport, {
      colouring: this.#toolbar.colouring,
      values: picture.overview.values,
      operators: picture.overview.operators,
      choose: (box, how) => this.#choose(box, how),
      chooseRow: (box, row, how) => (row.graph ? this.#host.reveal(row, how.takeFocus) : this.#choose(box, how)),
      chooseEdge: ({ wire: { source, values } }) => {
        const chain = picture.layout.places.get(source.box.id)?.chain ?? [];
        this.#selection = values.length > 1 ? { chain, value: values[0] } : { chain, value: values[0], isValue: true };
        this.#showPanel(true, false);
      },
    });
    picture?.light(this.#selection);
    if (keyboard) (picture?.elementOf(keyboard.at(-1)) ?? this.#canvas).focus({ preventScroll: true });
  }

  /** @param {Box} box @param {Activation} how */
  #choose(box, { takeFocus, clicks }) {
    const chain = this.#picture?.layout.places.get(box.id)?.chain ?? [];
    for (const id of this.#followed.splice(0)) this.#open.add(id);
    this.#selection = { chain };
    this.#showSelection();
    if (canOpen(box) && clicks < 2) this.#toggle(chain);
    if (box.kind === "block") return;
    this.#host.reveal({ position: box.range?.start ?? null }, takeFocus && !canOpen(box));
    // The panel might cover the box before the second click of two.
    if (this.#panel.hidden && clicks < 2) setTimeout(() => this.#showPanel(true), clicks * DOUBLE_CLICK_MILLISECONDS);
  }

  /** @param {string[]} chain */
  #toggle(chain) {
    const id = chain.at(-1) ?? "";
    for (const each of this.#followed.splice(0)) this.#open.add(each);
    if (!this.#open.delete(id)) this.#open.add(id);
    void this.update("reveal", { anchor: chain });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const zoom = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (zoom) this.#camera.zoom(zoom);
    if (event.key === "Escape") this.#select({ chain: [] });
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    // Each step starts where the one before has ended.
    this.#steps = this.#steps.then(async () => {
      const [picture, focused] = [this.#picture, this.#chainAt(document.activeElement)];
      const from = focused && focused.at(-1) !== this.#selection.chain.at(-1) ? { chain: focused } : this.#selection;
      const box = picture?.placeOf(from.chain)?.box;
      const next = box
        ? await this.#walk.step(event.key, from, picture.endsOf(box), this.#host)
        : picture?.startingPlace;
      if (next) await this.show(next, { takeFocus: true });
    });
  }

  #takeFocus() {
    const { chain, isValue } = this.#selection;
    ((isValue ? undefined : this.#picture?.elementOf(chain.at(-1))) ?? this.#canvas).focus({ preventScroll: true });
  }

  /** @param {EventTarget | null} target */
  #chainAt(target) {
    const id = target instanceof Element ? target.closest(".box")?.getAttribute("data-id") : undefined;
    return this.#picture?.layout.places.get(id ?? "")?.chain;
  }

  /** @param {Selection} selection */
  #select(selection) {
    this.#selection = selection;
    this.#showSelection();
  }

  /** @param {boolean} isShown */
  #showPanel(isShown, keepsInView = true) {
    const wasHidden = this.#panel.hidden;
    this.#panel.hidden = !isShown;
    this.#toolbar.element.querySelector("#info")?.setAttribute("aria-pressed", String(isShown));
    this.#showSelection();
    if (wasHidden && keepsInView) this.#bringIntoView(this.#selection.chain);
  }

  #showSelection() {
    const [picture, { chain, value, isValue }] = [this.#picture, this.#selection];
    picture?.light(this.#selection);
    if (!picture || this.#panel.hidden) return;
    const { overview } = picture;
    const [box, key] = [picture.placeOf(chain)?.box, isValue ? value : undefined];
    const values = (key === undefined ? [...(box?.inputs ?? []), ...(box?.outputs ?? [])] : [key]).map(
      (each) => overview.values[each],
    );
    // A weight that was read stays, for as long as nothing that the panel shows has changed.
    const state = JSON.stringify([overview.version, overview.graph, key ?? box, values]);
    if (state === this.#states.panel) return;
    this.#states.panel = state;
    /** @type {import("./panel.js").Desk} */
    const desk = {
      overview,
      host: this.#host,
      showValue: (each) => void this.show({ chain, value: each, isValue: true }, { takeFocus: true }),
      showMatch: (match, each) => void this.show({ chain: match.chain, value: each }, { takeFocus: true }),
    };
    const nothing = this.#host.about ?? [html("p", { class: "faint" }, "Select a node, or the line of a value.")];
    const close = button({ class: "close", title: "Close", "aria-label": "Close" }, () => this.#showPanel(false), "✕");
    const details = key === undefined ? box && boxDetails(box, picture.endsOf(box), desk) : valueDetails(key, desk);
    this.#panel.replaceChildren(close, ...(details ?? nothing));
    this.#panel.scrollTop = 0;
  }

  /** @param {string[]} chain @param {Point} [at] */
  #showMenu(chain, at) {
    const placed = this.#picture?.placeOf(chain);
    this.#notice.textContent = placed ? "" : "Select a block or a node first.";
    if (!placed || !this.#picture) return;
    const { box, isOpen } = placed;
    const [result] = this.#picture.endsOf(box).outputs;
    const name =
      box.label ??
      box.path ??
      (box.kind === "node" && result ? (this.#picture.overview.values[result]?.name ?? result) : box.title);
    /** @type {[unknown, string, Action["run"]][]} */
    const offers = [
      [true, "Show the details", () => this.show({ chain }, { takeFocus: true })],
      [canOpen(box), isOpen ? "Close" : "Open", () => this.#toggle(chain)],
      [result, "Follow its result", () => this.show({ chain, value: result, isValue: true }, { takeFocus: true })],
      [box.sizes?.length && !this.#isUnfolded, "Unfold the shape arithmetic", () => this.#unfold(true)],
      [box.kind === "node", `Find every ${box.title}`, () => this.#search.set(`op:${box.title}`)],
      [true, "Copy its name", () => navigator.clipboard.writeText(name)],
    ];
    this.#select({ chain });
    const corner = this.#picture.elementOf(box.id)?.getBoundingClientRect();
    const actions = offers.flatMap(([applies, title, run]) => (applies ? { title, run } : []));
    showMenu(at ?? { x: (corner?.x ?? 0) + 16, y: (corner?.y ?? 0) + 24 }, actions, this.#host.actions?.(box));
  }

  /** @param {Overview} overview @param {boolean} isNew */
  #describe(overview, isNew) {
    /** @param {Place} suspect */
    const show = (suspect) =>
      suspect.position ? this.#host.reveal({ ...suspect, follow: true }, false) : void this.#search.set("is:suspect");
    this.#toolbar.describe(
      overview,
      isNew,
      (step) => this.#host.reveal(step, false),
      (query) => this.#search.set(query),
    );
    this.#toolbar.element.querySelector("#unfold")?.setAttribute("aria-pressed", String(this.#isUnfolded));
    this.#notice.textContent = "";
    this.#numbers.replaceChildren(...(overview.numbers ? numbersReport(overview.numbers, show) : []));
    if (isNew) this.#states.panel = "";
  }

  /** @param {string} text */
  #showNotice(text) {
    [this.#picture, this.#states.panel] = [undefined, ""];
    for (const part of [this.#viewport, this.#numbers, this.#panel]) part.replaceChildren();
    this.#toolbar.clear();
    void this.#search.set("");
    this.#notice.textContent = text;
  }
}
