// Gives the slots of ordered layers their places from left to right, so that long links and chains run straight.

import { nth } from "./lists.js";
/** @import { Join, Slot } from "./internal" */
/** Slots that stand one below the other, and move as one. Each `Gap` is the least distance to a neighbour. */
/** @typedef {{ x: number, slots: Slot[], left: Gap[], right: Gap[], pulls: Gap[] }} Column */
/** @typedef {{ other: Column, distance: number }} Gap */

const BETWEEN_BOXES = 18;
const BETWEEN_LINKS = 9;
const ROUNDS = 24;

/** Returns the whole width. @param {Slot[][]} layers */
export function placeColumns(layers) {
  const columns = columnsOf(layers);
  /** @type {Map<Column, number>} */
  const leftmost = new Map();
  for (const column of columns) {
    column.x = bound(column, "left", Math.max(...column.slots.map(({ x, width }) => width / 2 - x)));
    leftmost.set(column, column.x);
  }
  /** @param {Column} column */
  const reach = ({ slots }) => Math.max(...slots.map(({ x, width }) => x + width / 2));
  const width = columns.reduce((most, column) => Math.max(most, column.x + reach(column)), 0);
  for (const column of columns.toReversed()) column.x = bound(column, "right", width - reach(column));
  for (const column of columns) column.x = (column.x + (leftmost.get(column) ?? 0)) / 2;
  for (let round = 0; round < ROUNDS; round++) {
    for (const column of round % 2 ? columns.toReversed() : columns) {
      const wishes = column.pulls.map(({ other, distance }) => other.x + distance).sort((a, b) => a - b);
      const middle = (wishes.length - 1) / 2;
      const wish = wishes.length ? (nth(wishes, Math.floor(middle)) + nth(wishes, Math.ceil(middle))) / 2 : column.x;
      column.x = bound(column, "left", bound(column, "right", wish));
    }
  }
  for (const { x, slots } of columns) for (const slot of slots) slot.x += x;
  const all = layers.flat();
  const left = all.reduce((least, { x, width }) => Math.min(least, x - width / 2), Infinity);
  for (const slot of all) slot.x -= left;
  return all.reduce((most, { x, width }) => Math.max(most, x + width / 2), 0);
}

/** As near to the wish as the neighbours on one side allow. @param {Column} column @param {"left" | "right"} side @param {number} wish */
function bound(column, side, wish) {
  return column[side].reduce(
    (x, { other, distance }) => (side === "left" ? Math.max(x, other.x + distance) : Math.min(x, other.x - distance)),
    wish,
  );
}

/** From left to right. Each slot's `x` is then counted from its column's. @param {Slot[][]} layers */
function columnsOf(layers) {
  /** @type {Map<Slot, Column>} */
  const owners = new Map();
  /** @param {Slot} slot */
  const columnOf = (slot) => /** @type {Column} */ (owners.get(slot));
  for (const layer of layers) {
    for (const { upper, lower, exit = 0, entry = 0 } of straightInto(layer)) {
      owners.set(lower, columnOf(upper));
      lower.x = upper.x + exit - entry;
    }
    layer.forEach((slot, index) => {
      if (!owners.has(slot)) owners.set(slot, { x: 0, slots: [], left: [], right: [], pulls: [] });
      const [column, before] = [columnOf(slot), layer[index - 1]];
      column.slots.push(slot);
      if (before) {
        const room = isBox(before) || isBox(slot) ? BETWEEN_BOXES : BETWEEN_LINKS;
        const distance = before.x + (before.width + slot.width) / 2 + room - slot.x;
        column.left.push({ other: columnOf(before), distance });
        columnOf(before).right.push({ other: column, distance });
      }
      for (const { upper, exit = 0, entry = 0 } of slot.above.filter((join) => columnOf(join.upper) !== column)) {
        const distance = upper.x + exit - entry - slot.x;
        column.pulls.push({ other: columnOf(upper), distance });
        columnOf(upper).pulls.push({ other: column, distance: -distance });
      }
    });
  }
  const waits = new Map([...owners.values()].map((column) => [column, column.left.length]));
  const order = [...waits.keys()].filter(({ left }) => !left.length);
  for (const { right } of order) {
    for (const { other } of right) if (!waits.set(other, (waits.get(other) ?? 0) - 1).get(other)) order.push(other);
  }
  return order;
}

/** @param {Slot} slot */
function isBox({ step, width }) {
  return !step && width > 0;
}

/** The joins that will be upright. They neither cross nor meet. @param {Slot[]} layer */
function straightInto(layer) {
  /** @type {Join[]} */
  const chosen = [];
  const joins = layer.flatMap(({ above }) => above.filter(({ isLoose }) => !isLoose));
  for (const join of joins.sort((a, b) => claimOf(b) - claimOf(a))) {
    const { upper, lower } = join;
    if (chosen.every((other) => (other.upper.order - upper.order) * (other.lower.order - lower.order) > 0))
      chosen.push(join);
  }
  return chosen;
}

/** The middle of a long link comes first, then a link to the very next box, and among equals the one in the middle. @param {Join} join */
function claimOf({ upper, lower, isWeak }) {
  const isShort = upper.step ? upper.step === 1 && !lower.step : lower.below.some((each) => !each.lower.step);
  const kind = upper.step > 1 && lower.step ? 4 : isShort ? 2 : 0;
  /** @param {number} order @param {number[]} others */
  const aside = (order, others) =>
    Math.abs(others.reduce((sum, each) => sum + Math.sign(each - order), 0)) / others.length;
  const [ups, downs] = [lower.above.map((each) => each.upper.order), upper.below.map((each) => each.lower.order)];
  return kind - Number(isWeak) - (aside(upper.order, ups) + aside(lower.order, downs)) / 4;
}
