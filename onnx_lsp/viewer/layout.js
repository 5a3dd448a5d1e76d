// Lays out boxes within boxes. A wire passes the border of an open box at a port, which the levels on both sides share.

import { arrange } from "./layers.js";
import { nth } from "./lists.js";
import { linesOf, shorten, sizedBox, TITLE_HEIGHT } from "./sizing.js";
/** @import { Layout, Link, Measure, PlacedBox, Point, Route, Scene, Shown, Size, Wanted, Wire } from "./internal" */
/** A wire's way within one level. An end is a box, or else the port of its bundle on that side. */
/** @typedef {{ from?: Shown, to?: Shown, bundle: string, text: string, isWeak: boolean, route?: Route }} Leg */
/** A port's place counts from the middle. `put` moves all that is in the level to its place in the whole picture. */
/** @typedef {Size & { portAt(port: string): number | undefined, put(left: number, top: number): void }} Arranged */

/** @param {Scene} scene @param {Measure} measure @returns {Layout} */
export function layOut(scene, measure) {
  /** @type {Map<Shown, Map<string, Leg>>} */
  const legs = new Map();
  const ways = scene.wires.map((wire) => ({ wire, way: legsOf(wire, scene, legs) }));
  const sources = new Set(scene.wires.map(({ source }) => source));
  /** @type {Map<string, PlacedBox>} */
  const places = new Map();

  /** @param {Shown} level @returns {Arranged} */
  const arranged = (level) => {
    const [inside, own] = [level.inside ?? [], [...(legs.get(level)?.values() ?? [])]];
    const inner = inside.map((each) => each.inside && arranged(each));
    const sized = inside.map((each, index) =>
      sizedBox(each.box, inner[index], each.inside ? [] : linesOf(each.box, scene, sources.has(each)), measure),
    );
    /** @type {Wanted[]} */
    const wanted = sized.map(({ box, width, height }) => ({
      width,
      height,
      pin:
        level !== scene.root ? undefined : box.kind === "input" ? "top" : box.kind === "output" ? "bottom" : undefined,
    }));
    const indexes = new Map(inside.map((each, index) => [each, index]));
    /** @type {Map<string, number>} */
    const ports = new Map();
    /** @param {Shown | undefined} end @param {"top" | "bottom"} pin @param {string} bundle */
    const indexOf = (end, pin, bundle) => {
      if (!end && !ports.has(pin + bundle)) ports.set(pin + bundle, wanted.push({ width: 0, height: 0, pin }) - 1);
      return (end ? indexes.get(end) : ports.get(pin + bundle)) ?? 0;
    };
    /** @type {Link[]} */
    const links = own.map(({ from, to, bundle, text, isWeak }) => {
      const [source, target] = [indexOf(from, "top", bundle), indexOf(to, "bottom", bundle)];
      const [exit, entry] = [inner[source]?.portAt(`bottom${bundle}`), inner[target]?.portAt(`top${bundle}`)];
      return { source, target, bundle, isWeak, exit, entry, labelWidth: text ? measure(text, "label") + 8 : 0 };
    });
    const { width, height, places: found, routes } = arrange(wanted, links);
    return {
      width,
      height,
      portAt: (port) => (ports.has(port) ? nth(found, ports.get(port) ?? 0).x - width / 2 : undefined),
      put(left, top) {
        /** @template {Point} Moved @param {Moved} point */
        const moved = (point) => ({ ...point, x: point.x + left, y: point.y + top });
        routes.forEach(({ points, label, isBackward }, index) => {
          nth(own, index).route = { points: points.map(moved), label: label && moved(label), isBackward };
        });
        sized.forEach((each, index) => {
          const chain = [
            ...nth(inside, index)
              .around.slice(1)
              .map(({ box }) => box.id),
            each.box.id,
          ];
          const placed = { ...each, ...moved(nth(found, index)), chain };
          places.set(each.box.id, placed);
          inner[index]?.put(placed.x + (placed.width - inner[index].width) / 2, placed.y + TITLE_HEIGHT + 4);
        });
      },
    };
  };
  const whole = arranged(scene.root);
  whole.put(0, 0);
  const labelled = new Set();
  const edges = ways.map(({ wire, way }) => {
    const routes = way.flatMap(({ route }) => route ?? []);
    const label = labelled.has(way[0]) ? undefined : routes[0]?.label;
    labelled.add(way[0]);
    const isBackward = routes.some((route) => route.isBackward);
    return { wire, points: routes.flatMap(({ points }) => points), label, text: nth(way, 0).text, isBackward };
  });
  return { width: whole.width, height: whole.height, places, edges };
}

/** Out of the boxes around its source, across, and into those around its target. Wires share their equal legs. */
/** @param {Wire} wire @param {Scene} scene @param {Map<Shown, Map<string, Leg>>} legs */
function legsOf({ source, target, kind, values }, scene, legs) {
  const [up, down] = [
    [...source.around, source],
    [...target.around, target],
  ];
  const parting = up.findIndex((each, depth) => each !== down[depth]);
  const bundle = JSON.stringify(values);
  const label = values.length > 1 ? `${values.length} values` : (scene.values[nth(values, 0)]?.label ?? "");
  /** @param {Shown} level @param {Shown | undefined} from @param {Shown | undefined} to */
  const leg = (level, from, to) => {
    const own = legs.get(level) ?? /** @type {Map<string, Leg>} */ (new Map());
    const key = JSON.stringify([from?.box.id, to?.box.id]) + bundle;
    const made = own.get(key) ?? {
      from,
      to,
      bundle,
      text: from === source ? shorten(label, "label") : "",
      isWeak: true,
    };
    made.isWeak &&= kind !== "value";
    legs.set(level, own.set(key, made));
    return made;
  };
  return [
    ...up
      .slice(parting + 1)
      .map((each) => leg(nth(each.around, -1), each, undefined))
      .reverse(),
    leg(nth(up, parting - 1), up[parting], down[parting]),
    ...down.slice(parting + 1).map((each) => leg(nth(each.around, -1), undefined, each)),
  ];
}
