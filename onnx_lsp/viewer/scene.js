// What is on the screen: the boxes within boxes, and a wire from each value's producer to each of its readers.

import { added } from "./lists.js";
/** @import { Box, Ends, Level, Overview, Scene, Shown, Wire } from "./internal" */

const PARALLEL_WIRES = 6; // more between the same two boxes are drawn as one
/** @type {WeakMap<Box, Ends[]>} Folded, and unfolded. */
const gathered = new WeakMap();

/** A block, or a node with bodies. @param {Box} box */
export function canOpen(box) {
  return box.kind === "block" || box.captures !== undefined;
}

/** @param {Overview} overview @param {Set<string>} open @param {boolean} isUnfolded @returns {Scene} */
export function sceneOf({ levels, values, operators }, open, isUnfolded) {
  /** @type {Shown[]} */
  const all = [];
  /** @param {Box} box @param {Shown[]} around @returns {Shown} */
  const show = (box, around) => {
    /** @type {Shown} */
    const shown = { box, around };
    all.push(shown);
    if (box.kind === "body" || (canOpen(box) && open.has(box.id))) {
      const inner = levels[box.id]?.boxes.filter(({ isFolded }) => isUnfolded || !isFolded);
      shown.inside = inner?.map((each) => show(each, [...around, shown]));
    }
    return shown;
  };
  const root = show({ id: "root", kind: "body", title: "", name: "" }, []);
  /** @type {Map<string, Shown[]>} A result of an open If has a producer in each branch. */
  const producers = new Map();
  const leaves = all.filter(({ inside }) => !inside);
  for (const leaf of leaves) {
    for (const key of endsOf(leaf.box, levels, isUnfolded).outputs) if (key) added(producers, key, leaf);
  }
  // An open node gives those results itself that no output of a body stands for.
  for (const holder of all.filter(({ box, inside }) => inside && box.kind === "node").reverse()) {
    for (const key of holder.box.outputs ?? []) if (key && !producers.has(key)) added(producers, key, holder);
  }
  const wires = all.flatMap((target) => {
    const ends = target.inside ? ownEnds(target, producers) : endsOf(target.box, levels, isUnfolded);
    return wiresTo(target, { ...ends, sizes: isUnfolded ? [] : ends.sizes }, producers);
  });
  return { root, wires, values, operators, hasProducer: (key) => producers.has(key) };
}

/** An editor is told the ends of a closed block. A page has all that is in it. */
/** @param {Box} box @param {Record<string, Level>} levels @param {boolean} isUnfolded @returns {Ends} */
function endsOf(box, levels, isUnfolded) {
  const { inputs = [], captures = [], outputs = [], sizes = [], former = [] } = box;
  if (box.kind !== "block" || box.inputs) return { inputs: [...inputs, ...captures], outputs, sizes, former };
  const known = gathered.get(box) ?? [];
  gathered.set(box, known);
  return (known[Number(isUnfolded)] ??= united(
    (levels[box.id]?.boxes ?? [])
      .filter(({ isFolded }) => isUnfolded || !isFolded)
      .map((each) => endsOf(each, levels, isUnfolded)),
  ));
}

/** @param {Ends[]} parts @returns {Ends} */
function united(parts) {
  const outputs = parts.flatMap((part) => part.outputs);
  const made = new Set(outputs);
  /** @param {keyof Ends} side */
  const entering = (side) => [...new Set(parts.flatMap((part) => part[side]))].filter((key) => !made.has(key));
  return { inputs: entering("inputs"), outputs, sizes: entering("sizes"), former: entering("former") };
}

/** What an open node reads itself and passes to no body, such as the condition of an If. */
/** @param {Shown} holder @param {Map<string, Shown[]>} producers @returns {Ends} */
function ownEnds({ box, inside = [] }, producers) {
  const entries = inside.flatMap((body) => body.inside ?? []).filter((each) => each.box.kind === "input");
  const passed = new Set(entries.flatMap((each) => each.box.inputs ?? []));
  const inputs = box.kind === "node" ? (box.inputs ?? []).filter((key) => key && !passed.has(key)) : [];
  const sizes = inputs.every((key) => producers.has(key)) ? [] : (box.sizes ?? []);
  return { inputs, outputs: [], sizes, former: box.former ?? [] };
}

/** @param {Shown} target @param {Ends} ends @param {Map<string, Shown[]>} producers @returns {Wire[]} */
function wiresTo(target, { inputs, sizes, former }, producers) {
  const seen = new Set();
  return /** @type {[Wire["kind"], string[]][]} */ ([
    ["value", inputs],
    ["size", sizes],
    ["former", former],
  ]).flatMap(([kind, keys]) => {
    /** @type {Map<Shown, string[]>} */
    const bySource = new Map();
    for (const key of keys) {
      const sources = seen.has(key) ? [] : (producers.get(key) ?? []);
      seen.add(key);
      for (const source of sources)
        if (source !== target && !source.around.includes(target)) added(bySource, source, key);
    }
    return [...bySource].flatMap(([source, all]) =>
      (all.length > PARALLEL_WIRES ? [all] : all.map((key) => [key])).map((values) => ({
        source,
        target,
        kind,
        values,
      })),
    );
  });
}
