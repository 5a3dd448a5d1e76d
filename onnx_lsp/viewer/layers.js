// Places the boxes of one level in layers from top to bottom, and routes the links between them.

import { placeColumns } from "./columns.js";
import { nth } from "./lists.js";
/** @import { Join, Link, Point, Rectangle, Route, Size, Slot, Wanted } from "./internal" */

const LABEL_HEIGHT = 14;
const BETWEEN_LAYERS = 10;
const MOST_SLANT = 44; // added between two layers, so that a link that goes far sideways can be told from the next
const SWEEPS = 8;
const NO_SIZE = { width: 0, height: 0 };

/**
 * Boxes lie in the odd layers, and labels between them. Links of one bundle from one box share their way.
 * @param {Wanted[]} boxes @param {Link[]} links @returns {Size & { places: Rectangle[], routes: Route[] }}
 */
export function arrange(boxes, links) {
  /** @type {Slot[][]} */
  const layers = [];
  /** @param {number} layer @param {Size} size @param {number} step @returns {Slot} */
  const add = (layer, { width, height }, step) => {
    const slot = { width, height, x: 0, order: 0, layer, step, above: [], below: [] };
    while (layers.length <= layer) layers.push([]);
    nth(layers, layer).push(slot);
    return slot;
  };
  const slots = ranksOf(boxes, links).map((rank, index) => add(2 * rank + 1, nth(boxes, index), 0));
  /** @type {Map<string, Join[]>} */
  const trunks = new Map();
  const ways = links.map((link) => {
    const [source, target] = [nth(slots, link.source), nth(slots, link.target)];
    const key = `${link.source} ${link.bundle}`;
    const size = link.labelWidth ? { width: link.labelWidth, height: LABEL_HEIGHT } : NO_SIZE;
    const known = trunks.get(key);
    const trunk = known ?? [joined(source, add(source.layer + 1, size, 1), { ...link, entry: undefined })];
    const [passing, entering] = [
      { isWeak: link.isWeak, exit: undefined, entry: undefined },
      { ...link, exit: undefined },
    ];
    trunks.set(key, trunk);
    const label = !known && link.labelWidth ? nth(trunk, 0).lower : undefined;
    if (target.layer <= source.layer) {
      // It leaves at the bottom and enters at the top like any other, and climbs beside the boxes between.
      const top = add(target.layer - 1, NO_SIZE, 2);
      const climb = [joined(top, add(target.layer, NO_SIZE, 2), passing)];
      for (let last; (last = nth(climb, -1).lower).layer < source.layer;) {
        climb.push(joined(last, add(last.layer + 1, NO_SIZE, 2), passing));
      }
      joined(nth(climb, -1).lower, nth(trunk, 0).lower, passing).isLoose = true;
      const last = Object.assign(joined(top, target, entering), { isLoose: true });
      return { joins: [nth(trunk, 0), last], climb, label };
    }
    for (let last; (last = nth(trunk, -1).lower).layer < target.layer - 1;) {
      trunk.push(joined(last, add(last.layer + 1, NO_SIZE, last.step + 1), passing));
    }
    const way = trunk.slice(0, target.layer - source.layer - 1);
    return { joins: [...way, joined(nth(way, -1).lower, target, entering)], label };
  });
  untangle(layers);
  const width = placeColumns(layers);
  const bands = bandsOf(layers);
  /** @param {Slot} slot */
  const placeOf = ({ x, layer, width, height }) => ({ x: x - width / 2, y: nth(bands, layer).top, width, height });
  /** @param {Join} join @returns {Point[]} */
  const pointsOf = (join) => {
    const { upper, lower } = join;
    const [from, to] = [
      upper.x + (join.exit ?? spot(upper, join, "below")),
      lower.x + (join.entry ?? spot(lower, join, "above")),
    ];
    const { top, bottom } = nth(bands, upper.layer);
    return [
      { x: from, y: upper.step ? bottom : top + upper.height },
      { x: from, y: bottom },
      { x: to, y: nth(bands, lower.layer).top },
    ];
  };
  const routes = ways.map(({ joins, climb, label }) => {
    const points = joins.flatMap(pointsOf);
    if (climb) {
      const up = climb.flatMap(pointsOf).reverse();
      const [low, high] = [nth(bands, nth(joins, 0).lower.layer).bottom + 4, nth(points, -2).y];
      const turn = [nth(points, 2).x, nth(up, 0).x].map((x) => ({ x, y: low }));
      points.splice(3, 2, ...turn, ...up, { x: nth(points, -1).x, y: high });
    }
    return { points, isBackward: Boolean(climb), label: label && placeOf(label) };
  });
  return { width, height: bands.at(-1)?.bottom ?? 0, places: slots.map(placeOf), routes };
}

/** @param {Slot} upper @param {Slot} lower @param {Pick<Link, "exit" | "entry" | "isWeak">} link @returns {Join} */
function joined(upper, lower, { exit, entry, isWeak }) {
  const join = { upper, lower, exit, entry, isWeak, isLoose: false };
  upper.below.push(join);
  lower.above.push(join);
  return join;
}

/** Each box after those that feed it. In a circle a weak link gives way, or else one to an earlier box. */
/** @param {Wanted[]} boxes @param {Link[]} links */
function ranksOf(boxes, links) {
  const entries = boxes.map((box) => ({ ...box, rank: 0, waits: 0, waitsHard: 0, isFed: false, place: -1 }));
  const leaving = boxes.map(() => /** @type {Link[]} */ ([]));
  /** @param {Link} link @param {number} change */
  const count = ({ target, isWeak }, change) => {
    nth(entries, target).waits += change;
    nth(entries, target).waitsHard += isWeak ? 0 : change;
  };
  for (const link of links) {
    nth(leaving, link.source).push(link);
    count(link, 1);
  }
  const first = Number(boxes.some(({ pin }) => pin === "top"));
  const [left, order] = [boxes.map((_, index) => index), /** @type {number[]} */ ([])];
  while (left.length) {
    const ready = left.findIndex((index) => !nth(entries, index).waits);
    const next = ready >= 0 ? ready : left.findIndex((index) => !nth(entries, index).waitsHard);
    const index = nth(left.splice(Math.max(next, 0), 1), 0);
    const entry = nth(entries, index);
    entry.place = order.push(index);
    entry.rank = Math.max(entry.rank, entry.pin === "top" ? 0 : first);
    for (const link of nth(leaving, index)) {
      const target = nth(entries, link.target);
      count(link, -1);
      if (target.place < 0) Object.assign(target, { rank: Math.max(target.rank, entry.rank + 1), isFed: true });
    }
  }
  const last = entries.reduce((most, { rank, pin }) => Math.max(most, rank + Number(pin !== "bottom")), 0);
  for (const index of order.reverse()) {
    const entry = nth(entries, index);
    const readers = nth(leaving, index).map(({ target }) => nth(entries, target));
    const below = readers.filter(({ place }) => place > entry.place).map(({ rank }) => rank - 1);
    if (entry.pin === "bottom") entry.rank = last;
    else if (!entry.pin && !entry.isFed && below.length) entry.rank = Math.min(...below);
  }
  return entries.map(({ rank }) => rank);
}

/** Sorts each layer by where its neighbours stand, down and up, and keeps the order with the fewest crossings. */
/** @param {Slot[][]} layers */
function untangle(layers) {
  /** @param {Slot[]} layer */
  const number = (layer) => layer.forEach((slot, index) => (slot.order = index));
  let [best, fewest] = [layers, Infinity];
  layers.forEach(number);
  for (let sweep = 0; sweep < SWEEPS && fewest; sweep++) {
    for (const layer of sweep % 2 ? layers.toReversed() : layers) {
      const free = layer.map((slot) => ({
        slot,
        places: sweep % 2 ? slot.below.map(lowerEnd) : slot.above.map(upperEnd),
      }));
      const sorted = free.filter(({ places }) => places.length).sort((a, b) => mean(a.places) - mean(b.places));
      free.forEach(({ places }, index) => places.length && (layer[index] = nth(sorted.splice(0, 1), 0).slot));
      number(layer);
    }
    const crossings = layers.reduce((sum, layer) => sum + crossingsBelow(layer), 0);
    if (crossings < fewest) [best, fewest] = [layers.map((layer) => [...layer]), crossings];
  }
  best.forEach((layer, index) => number((layers[index] = layer)));
}

/** Its place in the order of its layer, with a fraction for its place on an open box. @param {Join} join */
function upperEnd({ upper, exit = 0 }) {
  return upper.order + exit / (upper.width + 1);
}

/** @param {Join} join */
function lowerEnd({ lower, entry = 0 }) {
  return lower.order + entry / (lower.width + 1);
}

/** @param {Slot[]} layer */
function crossingsBelow(layer) {
  const joins = layer
    .flatMap(({ below }) => below)
    .sort((a, b) => upperEnd(a) - upperEnd(b) || lowerEnd(a) - lowerEnd(b));
  const ends = joins.map(lowerEnd);
  let crossings = 0;
  // Each swap of an insertion sort is one crossing.
  ends.forEach((end, index) => {
    for (; index && nth(ends, index - 1) > end; index--, crossings++) ends[index] = nth(ends, index - 1);
    ends[index] = end;
  });
  return crossings;
}

/** @param {number[]} numbers */
function mean(numbers) {
  return numbers.reduce((sum, each) => sum + each, 0) / numbers.length;
}

/** @param {Slot[][]} layers */
function bandsOf(layers) {
  let bottom = 0;
  return layers.map((layer, index) => {
    const joins = layer.flatMap(({ above }) => above);
    const shifts = joins.map(({ upper, lower, exit = 0, entry = 0 }) => Math.abs(upper.x + exit - lower.x - entry));
    const slant = Math.min(MOST_SLANT, shifts.reduce((most, shift) => Math.max(most, shift), 0) / 10);
    const top = bottom + (layers[index - 1]?.length ? BETWEEN_LAYERS + slant : 0);
    bottom = top + layer.reduce((most, { height }) => Math.max(most, height), 0);
    return { top, bottom };
  });
}

/** Where a link meets a closed box, from its middle: in line with its other end if it can. */
/** @param {Slot} box @param {Join} join @param {"above" | "below"} side */
function spot(box, join, side) {
  /** @param {Join} each */
  const far = (each) => (side === "above" ? each.upper : each.lower).x - box.x;
  if (box.step) return 0;
  const order = box[side].toSorted((a, b) => far(a) - far(b));
  const reach = Math.max(box.width / 2 - 14, 0);
  const [step, place] = [Math.min(12, (2 * reach) / order.length), order.indexOf(join)];
  return Math.max(place * step - reach, Math.min(reach - (order.length - 1 - place) * step, far(join)));
}
