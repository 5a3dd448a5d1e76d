// One layout on the screen, and the light on what is selected in it.

import { draw } from "./drawing.js";
import { layOut } from "./layout.js";
import { sceneOf } from "./scene.js";
/** @import { Pen } from "./drawing.js" */
/** @import { Box, Measure, Overview, Selection } from "./internal" */

export class Picture {
  overview;
  layout;
  /** @type {ReturnType<typeof draw>} */
  #drawn = { edges: [], labels: [], boxes: [] };

  /** @param {Overview} overview @param {Set<string>} open @param {boolean} isUnfolded @param {Measure} measure */
  constructor(overview, open, isUnfolded, measure) {
    // A model may call something `constructor`.
    for (const table of [overview.values, overview.operators]) Object.setPrototypeOf(table, null);
    this.overview = overview;
    this.layout = layOut(sceneOf(overview, open, isUnfolded), measure);
  }

  /** @param {SVGElement} viewport @param {Pen} pen */
  paint(viewport, pen) {
    this.#drawn = draw(this.layout, pen);
    viewport.replaceChildren();
    for (const each of Object.values(this.#drawn).flat()) viewport.append(each);
  }

  /** The innermost of these boxes that is drawn. A folded node is found at the node that it feeds. @param {string[]} chain */
  placeOf(chain) {
    const { places } = this.layout;
    const level = this.overview.levels[chain.at(-2) ?? "root"]?.boxes ?? [];
    const at = level.findIndex(({ id }) => id === chain.at(-1));
    const near = at < 0 ? undefined : level.slice(at).find(({ id }) => places.has(id))?.id;
    return places.get(near ?? chain.findLast((id) => places.has(id)) ?? "");
  }

  /** Where to look first: at a change from another model, or else at the first box. @returns {Selection | undefined} */
  get startingPlace() {
    const all = [...this.layout.places.values()];
    const changes = all.filter(
      ({ box, isOpen }) => !isOpen && ["added", "removed", "changed"].includes(box.status ?? ""),
    );
    const first = changes.sort((a, b) => a.y - b.y)[0] ?? all[0];
    return first && { chain: first.chain };
  }

  /** @param {string | undefined} id */
  elementOf(id) {
    return this.#drawn.boxes.find(({ dataset }) => dataset.id === id);
  }

  /** The values on the wires that enter and leave a box, open or closed. Those that carry data come first. @param {Box} box */
  endsOf(box) {
    /** @param {import("./internal").Shown} end */
    const isIn = (end) => [end, ...end.around].some((each) => each.box.id === box.id);
    const wires = this.layout.edges
      .map(({ wire }) => wire)
      .filter(({ source, target }) => isIn(source) !== isIn(target));
    const entering = wires
      .filter(({ target, kind }) => isIn(target) && kind !== "former")
      .flatMap(({ values }) => values);
    const leaving = wires.filter(({ source }) => isIn(source)).flatMap(({ values }) => values);
    const own = box.kind === "block" ? [] : (box.outputs ?? []).filter(Boolean);
    return { inputs: [...new Set(entering)], outputs: [...new Set([...leaving, ...own])] };
  }

  /** @param {Selection} selection */
  light({ chain, value, isValue }) {
    const focus = isValue ? undefined : this.placeOf(chain)?.box.id;
    const ends = new Set();
    this.layout.edges.forEach(({ wire: { source, target, values } }, index) => {
      const [element, isLit] = [this.#drawn.edges[index], value !== undefined && values.includes(value)];
      const isNear = focus === source.box.id || focus === target.box.id;
      element?.classList.toggle("lit", isLit);
      element?.classList.toggle("focus", isNear);
      if (isLit) ends.add(source.box.id).add(target.box.id);
      // Wires of one value share their way, and the lit one must lie on top.
      if (element && (isLit || isNear)) (this.#drawn.labels[0] ?? this.#drawn.boxes[0])?.before(element);
    });
    if (isValue && !ends.size) ends.add(this.placeOf(chain)?.box.id);
    for (const element of this.#drawn.boxes) {
      element.classList.toggle("focus", element.dataset.id === focus);
      element.classList.toggle("lit", ends.has(element.dataset.id));
    }
  }
}
