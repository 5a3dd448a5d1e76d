// The lines of text in a box, and the room that they take.

import { canOpen } from "./scene.js";
/** @import { Box, Line, Measure, Scene, Size } from "./internal" */

export const TITLE_HEIGHT = 24;
export const ROW_HEIGHT = 15;
export const PADDING = 9;
export const CHEVRON_WIDTH = 14;
export const FRAME_PADDING = 12;
const SHARE_WIDTH = 40;
const MOST_ROWS = 8;
const CHARACTERS = { title: 36, name: 30, row: 44, label: 52 };

/** An open box is as large as what is `inside`. @param {Box} box @param {Size | undefined} inside @param {Line[]} lines @param {Measure} measure */
export function sizedBox(box, inside, lines, measure) {
  const name = inside && box.name ? ` (${shorten(box.name, "name")})` : "";
  const title = shorten(box.title, "title") + ((box.repeats ?? 1) > 1 ? `  ×${box.repeats}` : "") + name;
  const marks = (canOpen(box) ? CHEVRON_WIDTH : 0) + (box.share || (box.cost ?? 0) >= 0.005 ? SHARE_WIDTH : 0);
  const widths = [measure(title, "title") + marks, ...lines.map(({ text, style }) => measure(text, style))];
  const width = Math.max(Math.max(...widths, 40) + 2 * PADDING, inside ? inside.width + 2 * FRAME_PADDING : 0);
  const below = inside ? inside.height + FRAME_PADDING + 4 : lines.length * ROW_HEIGHT + (lines.length ? 5 : 0);
  return { box, title, lines, isOpen: Boolean(inside), width, height: TITLE_HEIGHT + below };
}

/** Of a closed box. An operand with no wire is a row, and such rows are the last to be left out. */
/** @param {Box} box @param {Scene} scene @param {boolean} hasWireOut @returns {Line[]} */
export function linesOf(box, { values, operators, hasProducer }, hasWireOut) {
  const roles = (box.kind === "node" && operators[box.title]?.inputs) || [];
  const operands = (box.kind === "block" ? [] : (box.inputs ?? [])).flatMap((key, at) => {
    const [{ row, status } = {}, role] = [values[key], roles[at]];
    return row && !hasProducer(key) ? [{ text: role && !role.isVariadic ? `${role.name}: ${row}` : row, status }] : [];
  });
  const own = box.rows ?? [];
  const room = own.length + operands.length > MOST_ROWS ? MOST_ROWS - 1 : MOST_ROWS;
  const rows = [...own.slice(0, Math.max(room - operands.length, 0)), ...operands.slice(0, room)];
  if (room < MOST_ROWS) rows.push({ text: `and ${own.length + operands.length - room} more` });
  /** @type {Line[]} */
  const lines = rows.map((row) => ({ text: shorten(row.text, "row"), style: "row", row }));
  if (box.name) lines.unshift({ text: shorten(box.name, "name"), style: "name" });
  const type = box.kind === "block" || hasWireOut ? undefined : values[box.outputs?.[0] ?? ""]?.label;
  return type ? [...lines, { text: shorten(type, "label"), style: "label" }] : lines;
}

/** Exporters' names differ at their ends, so it is the start or the middle that goes. @param {string} text @param {keyof typeof CHARACTERS} style */
export function shorten(text, style) {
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
