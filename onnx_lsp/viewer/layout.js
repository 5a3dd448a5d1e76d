// Sizes for the boxes of a level. An open block is as large as the level inside it.

import { arrange } from "./layers.js";
/** @import { Box, Layout, Level, Line, Measure, PlacedBox } from "./types" */

export const TITLE_HEIGHT = 24;
export const ROW_HEIGHT = 15;
export const PADDING = 9;
export const FRAME_PADDING = 12;
const PORT_HEIGHT = 16;
const BADGES_WIDTH = 40;
const CHARACTERS = { title: 36, name: 30, row: 44, label: 52 };

/** @param {Record<string, Level>} levels @param {Set<string>} open @param {Measure} measure @returns {Layout} */
export function layOut(levels, open, measure, id = "root") {
  const { boxes, edges } = levels[id] ?? { boxes: [], edges: [] };
  const sources = new Set(edges.map((edge) => edge.source));
  const sized = boxes.map((box) => {
    const isOpen = box.kind === "block" && open.has(box.id) && box.id in levels;
    return sizedBox(box, isOpen ? layOut(levels, open, measure, box.id) : undefined, sources.has(box.id), measure);
  });
  const indexes = new Map(boxes.map((box, index) => [box.id, index]));
  const links = edges.map((edge) => {
    const [source = 0, target = 0] = [indexes.get(edge.source), indexes.get(edge.target)];
    // The edge outside the frame has the type of what passes a port.
    const isShownOutside = [source, target].some((index) => boxes[index]?.kind === "port");
    const text = isShownOutside ? "" : shorten(edge.type, "label");
    return { source, target, bundle: edge.name + text, labelWidth: text ? measure(text, "label") + 8 : 0, edge, text };
  });
  const { width, height, places, routes } = arrange(sized, links);
  return {
    width,
    height,
    boxes: sized.map((each, index) => ({ x: 0, y: 0, ...each, ...places[index] })),
    edges: links.map(({ edge, text }, index) => ({ points: [], isBackward: false, ...routes[index], edge, text })),
  };
}

/** @param {Box} box @param {Layout | undefined} inside @param {boolean} hasEdgeOut @param {Measure} measure */
function sizedBox(box, inside, hasEdgeOut, measure) {
  /** @type {"top" | "bottom" | undefined} */
  const pin =
    box.kind === "input" || box.side === "in" ? "top" : box.kind === "output" || box.side ? "bottom" : undefined;
  if (box.kind === "port") {
    const title = shorten(box.title, "name");
    return { box, title, lines: [], pin, width: measure(title, "name") + 12, height: PORT_HEIGHT };
  }
  const name = inside && box.name ? ` (${shorten(box.name, "name")})` : "";
  const title = shorten(box.title, "title") + ((box.repeats ?? 1) > 1 ? `  ×${box.repeats}` : "") + name;
  const lines = inside ? [] : linesOf(box, hasEdgeOut);
  const marks = (box.kind === "block" ? 14 : 0) + (box.share || (box.cost ?? 0) >= 0.005 ? BADGES_WIDTH : 0);
  const widths = [measure(title, "title") + marks, ...lines.map(({ text, style }) => measure(text, style))];
  const width = Math.max(Math.max(...widths, 40) + 2 * PADDING, inside ? inside.width + 2 * FRAME_PADDING : 0);
  const below = inside ? inside.height + FRAME_PADDING + 4 : lines.length * ROW_HEIGHT + (lines.length ? 5 : 0);
  return { box, title, lines, inside, pin, width, height: TITLE_HEIGHT + below };
}

/** @param {Box} box @param {boolean} hasEdgeOut */
function linesOf(box, hasEdgeOut) {
  /** @type {Line[]} */
  const lines = box.rows.map((row) => ({ text: shorten(row.text, "row"), style: "row", row }));
  if (["node", "block"].includes(box.kind) && box.name)
    lines.unshift({ text: shorten(box.name, "name"), style: "name" });
  if (!hasEdgeOut && box.kind !== "output" && box.type)
    lines.push({ text: shorten(box.type, "label"), style: "label" });
  return lines;
}

/** Exporters' names differ at their ends, so it is the start or the middle that goes. @param {string} text @param {keyof typeof CHARACTERS} style */
function shorten(text, style) {
  const characters = Array.from(text);
  const room = CHARACTERS[style];
  if (characters.length <= room) return text;
  if (style === "name") {
    const tail = characters.slice(1 - room).join("");
    return `…${tail.replace(/^[^/.]{1,10}(?=[/.])/u, "")}`;
  }
  const head = Math.floor(room / 2);
  return [...characters.slice(0, head), "…", ...characters.slice(head + 1 - room)].join("");
}

/** Where the level inside an open block begins, from the block's corner. @param {PlacedBox} frame */
export function insetOf({ width, inside }) {
  return { x: (width - (inside?.width ?? 0)) / 2, y: TITLE_HEIGHT + 4 };
}

/** Every box at any depth, at its place in the whole picture. @param {Layout} layout @returns {[string, PlacedBox][]} */
export function placesIn({ boxes }, left = 0, top = 0) {
  return boxes.flatMap((placed) => {
    const [x, y, inset] = [placed.x + left, placed.y + top, insetOf(placed)];
    /** @type {[string, PlacedBox]} */
    const own = [placed.box.id, { ...placed, x, y }];
    return [own, ...(placed.inside ? placesIn(placed.inside, x + inset.x, y + inset.y) : [])];
  });
}
