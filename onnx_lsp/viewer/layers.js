// Places boxes in layers from top to bottom, and routes the edges between them.

/** @import { Rectangle, Route, Size } from "./types" */
/** @typedef {Size & { pin?: "top" | "bottom" }} Wanted */
/** @typedef {{ source: number, target: number, bundle: string, labelWidth: number }} Link */
/** A box, or a point that edges pass. `x` is its middle. */
/** @typedef {Size & { x: number, layer: number, isBox: boolean, above: Slot[], below: Slot[] }} Slot */

const LABEL_HEIGHT = 14;
const BETWEEN_LAYERS = 11;
const BETWEEN_BOXES = 18;
const BETWEEN_EDGES = 8;
const SWEEPS = 4;

/** @template Item @param {Item[]} items @param {number} index */
function nth(items, index) {
  return /** @type {Item} */ (items.at(index));
}

/**
 * Boxes come in the order of computation, so a link to an earlier one closes a circle.
 * Links of one bundle share their way, and their label.
 * @param {Wanted[]} boxes @param {Link[]} links @returns {Size & { places: Rectangle[], routes: Route[] }}
 */
export function arrange(boxes, links) {
  /** @type {Slot[][]} */
  const layers = [];
  /** @param {number} layer @param {Size} size @returns {Slot} */
  const add = (layer, { width, height }, isBox = false) => {
    const slot = { width, height, x: 0, layer, isBox, above: [], below: [] };
    while (layers.length <= layer) layers.push([]);
    nth(layers, layer).push(slot);
    return slot;
  };
  const slots = ranksOf(boxes, links).map((rank, index) => add(2 * rank, nth(boxes, index), true));
  /** @type {Map<string, Slot[]>} */
  const trunks = new Map();
  const ways = links.map(({ source, target, bundle, labelWidth }) => {
    const [top, bottom] = [nth(slots, Math.min(source, target)), nth(slots, Math.max(source, target))];
    const key = source < target ? `${source} ${bundle}` : `${source}>${target}`;
    const trunk = trunks.get(key) ?? [top];
    const isLabelled = !trunks.has(key) && labelWidth > 0;
    trunks.set(key, trunk);
    while (nth(trunk, -1).layer < bottom.layer - 1) {
      const size =
        isLabelled && trunk.length === 1 ? { width: labelWidth, height: LABEL_HEIGHT } : { width: 0, height: 0 };
      trunk.push(joined(nth(trunk, -1), add(nth(trunk, -1).layer + 1, size)));
    }
    const way = trunk.slice(0, bottom.layer - top.layer);
    return { way: [...way, joined(nth(way, -1), bottom)], isLabelled, isBackward: source > target };
  });
  for (let sweep = 0; sweep < SWEEPS; sweep++) untangle(layers, sweep % 2 ? "below" : "above");
  untangle(layers, "above");
  const width = spread(layers);
  let height = -BETWEEN_LAYERS;
  const bands = layers.map((layer) => {
    const top = height + BETWEEN_LAYERS;
    height = top + Math.max(0, ...layer.map((slot) => slot.height));
    return { top, bottom: height };
  });
  /** @param {Slot} slot */
  const placeOf = ({ x, layer, width, height }) => {
    const { top, bottom } = nth(bands, layer);
    return { x: x - width / 2, y: (top + bottom - height) / 2, width, height };
  };
  const routes = ways.map(({ way, isLabelled, isBackward }) => {
    const points = way.flatMap((slot, step) => {
      const [{ top, bottom }, { y, height }] = [nth(bands, slot.layer), placeOf(slot)];
      const isLast = step === way.length - 1;
      const x = isLast ? entry(slot, nth(way, -2)) : slot.x + (isBackward && !step ? slot.width / 4 : 0);
      return [
        { x, y: step ? top : y + height },
        { x, y: isLast ? y : bottom },
      ];
    });
    return {
      points: isBackward ? points.reverse() : points,
      isBackward,
      label: isLabelled ? placeOf(nth(way, 1)) : undefined,
    };
  });
  return { width, height: Math.max(height, 0), places: slots.map(placeOf), routes };
}

/** @param {Slot} upper @param {Slot} lower */
function joined(upper, lower) {
  upper.below.push(lower);
  lower.above.push(upper);
  return lower;
}

/** @param {Wanted[]} boxes @param {Link[]} links */
function ranksOf(boxes, links) {
  const pairs = links.map(({ source, target }) => ({
    top: Math.min(source, target),
    bottom: Math.max(source, target),
  }));
  const hasTop = boxes.some((box) => box.pin === "top");
  const ranks = boxes.map(({ pin }) => Number(hasTop && pin !== "top"));
  for (const { top, bottom } of pairs.sort((a, b) => a.top - b.top)) {
    ranks[bottom] = Math.max(nth(ranks, bottom), nth(ranks, top) + 1);
  }
  const last = Math.max(0, ...ranks.map((rank, index) => rank + Number(nth(boxes, index).pin !== "bottom")));
  const fed = new Set(pairs.map(({ bottom }) => bottom));
  return boxes.map(({ pin }, index) => {
    const readers = pairs.filter(({ top }) => top === index).map(({ bottom }) => nth(ranks, bottom) - 1);
    if (pin === "bottom") return last;
    return pin || fed.has(index) || !readers.length ? nth(ranks, index) : Math.min(...readers);
  });
}

/** Sorts each layer by where its neighbours on one side stand. @param {Slot[][]} layers @param {"above" | "below"} side */
function untangle(layers, side) {
  /** @type {Map<Slot, number>} */
  const places = new Map();
  for (const layer of side === "above" ? layers : layers.toReversed()) {
    const wanted = new Map(
      layer.map((slot, index) => {
        const others = slot[side].map((other) => places.get(other) ?? 0);
        return [slot, others.length ? mean(others) : (index + 0.5) / layer.length];
      }),
    );
    layer.sort((a, b) => (wanted.get(a) ?? 0) - (wanted.get(b) ?? 0));
    layer.forEach((slot, index) => places.set(slot, (index + 0.5) / layer.length));
  }
}

/** @param {number[]} numbers */
function mean(numbers) {
  return numbers.reduce((sum, each) => sum + each, 0) / numbers.length;
}

/** Gives each slot its `x`, and returns the whole width. @param {Slot[][]} layers */
function spread(layers) {
  /** @type {("above" | "below")[][]} */
  const passes = [
    ["above"],
    ["below"],
    ["above"],
    ...Array.from({ length: 6 }, () => /** @type {("above" | "below")[]} */ (["above", "below"])),
  ];
  passes.forEach((sides, pass) => {
    for (const layer of pass % 2 ? layers.toReversed() : layers) {
      const others = layer.map((slot) => sides.flatMap((side) => leading(slot, slot[side])));
      settle(
        layer,
        layer.map((slot, index) => (nth(others, index).length ? mean(nth(others, index).map(({ x }) => x)) : slot.x)),
      );
    }
  });
  const all = layers.flat();
  const left = all.reduce((least, { x, width }) => Math.min(least, x - width / 2), Infinity);
  for (const slot of all) slot.x -= left;
  return all.reduce((most, { x, width }) => Math.max(most, x + width / 2), 0);
}

/** A box lines up with the boxes next to it, and not with an edge that comes from afar. @param {Slot} slot @param {Slot[]} others */
function leading(slot, others) {
  /** @param {Slot} each */
  const isPassing = (each) => !each.isBox && [...each.above, ...each.below].some(({ isBox }) => !isBox);
  const alike = others.filter((other) => isPassing(other) === isPassing(slot));
  return alike.length ? alike : others;
}

/** As near to the wanted places as their order allows: those that would overlap move as one. @param {Slot[]} layer @param {number[]} wanted */
function settle(layer, wanted) {
  /** @type {{ sum: number, weight: number, count: number }[]} */
  const runs = [];
  let offset = 0;
  const offsets = layer.map((slot, index) => {
    const before = layer[index - 1];
    if (before)
      offset += (before.width + slot.width) / 2 + (before.isBox || slot.isBox ? BETWEEN_BOXES : BETWEEN_EDGES);
    const weight = slot.isBox || slot.width ? 4 : 1;
    const run = { sum: weight * (nth(wanted, index) - offset), weight, count: 1 };
    for (let last; (last = runs.at(-1)) && last.sum / last.weight > run.sum / run.weight; runs.pop()) {
      Object.assign(run, { sum: run.sum + last.sum, weight: run.weight + last.weight, count: run.count + last.count });
    }
    runs.push(run);
    return offset;
  });
  const shifts = runs.flatMap(({ sum, weight, count }) => Array.from({ length: count }, () => sum / weight));
  layer.forEach((slot, index) => (slot.x = nth(shifts, index) + nth(offsets, index)));
}

/** Where an edge enters a box: straight down if it can. @param {Slot} box @param {Slot} from */
function entry(box, from) {
  const order = box.above.toSorted((a, b) => a.x - b.x);
  const reach = Math.max(box.width / 2 - 14, 0);
  const step = Math.min(12, (2 * reach) / order.length);
  const place = order.indexOf(from);
  return Math.max(box.x - reach + place * step, Math.min(box.x + reach - (order.length - 1 - place) * step, from.x));
}
