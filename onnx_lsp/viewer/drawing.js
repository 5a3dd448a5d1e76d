// A layout as SVG elements.

import { MARKS, percent, svg } from "./elements.js";
import { nth } from "./lists.js";
import { canOpen } from "./scene.js";
import { CHEVRON_WIDTH, PADDING, ROW_HEIGHT, TITLE_HEIGHT } from "./sizing.js";
/** @import { Box, Colouring, Edge, Layout, Measure, Operator, PlacedBox, Row, Value } from "./internal" */
/**
 * @typedef {object} Pen
 * @property {Colouring} colouring
 * @property {Record<string, Value>} values
 * @property {Record<string, Operator>} operators
 * @property {(box: Box, how: Activation) => void} choose
 * @property {(box: Box, row: Row, how: Activation) => void} chooseRow
 * @property {(edge: Edge) => void} chooseEdge
 */
/** @typedef {{ takeFocus: boolean, clicks: number }} Activation */

const ARROW = 6;
const LISTED_VALUES = 30;
const WIRE_WORDS = { value: "", size: "the size of ", former: "before, it read " };

/** Measures text in the fonts that the style sheet gives it. @param {SVGElement} canvas @returns {Measure} */
export function measurer(canvas) {
  const context = document.createElement("canvas").getContext("2d");
  /** @type {Map<string, string>} */
  const fonts = new Map();
  return (text, style) => {
    if (!fonts.has(style)) {
      const probe = canvas.appendChild(svg("text", { class: style }));
      const { fontWeight, fontSize, fontFamily } = getComputedStyle(probe);
      fonts.set(style, `${fontWeight} ${fontSize} ${fontFamily}`);
      probe.remove();
    }
    if (context) context.font = fonts.get(style) ?? "";
    return Math.ceil(context?.measureText(text).width ?? 0);
  };
}

/** The edges come first and in their order, so that the titles of open boxes lie over them. @param {Layout} layout @param {Pen} pen */
export function draw({ places, edges }, pen) {
  return {
    edges: edges.map((edge) => drawEdge(edge, pen)),
    labels: edges.flatMap((edge) => drawLabel(edge, pen)),
    boxes: [...places.values()].map((placed) => drawBox(placed, pen)),
  };
}

/** @param {Edge} edge @param {Pen} pen */
function drawEdge(edge, pen) {
  const { wire, points, isBackward } = edge;
  const path = points.map(({ x, y }, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before) return `M${x},${y}`;
    if (before.x === x) return after?.x === x ? "" : `V${y}`;
    return `C${before.x},${(before.y + y) / 2} ${x},${(before.y + y) / 2} ${x},${y}`;
  });
  const [tip, d] = [nth(points, -1), path.join("")];
  const group = svg(
    "g",
    {
      class: `edge of-${wire.kind} ${isBackward ? "backward" : ""} ${wire.values.length > 1 ? "many" : ""}`,
      "data-source": wire.source.box.id,
      "data-target": wire.target.box.id,
      "data-value": nth(wire.values, 0),
    },
    svg("title", {}, WIRE_WORDS[wire.kind] + tipOf(edge, pen)),
    svg("path", { class: "reach", d }),
    svg("path", { class: "line", d }),
    svg("path", { class: "arrow", d: `M${tip.x},${tip.y} l${-ARROW / 2},${-ARROW} h${ARROW} z` }),
  );
  group.addEventListener("click", () => pen.chooseEdge(edge));
  return group;
}

/** @param {Edge} edge @param {Pen} pen */
function tipOf({ wire }, { values }) {
  return wire.values
    .slice(0, LISTED_VALUES)
    .map((key) => `${values[key]?.name ?? key}: ${values[key]?.type ?? values[key]?.label ?? "…"}`)
    .join("\n");
}

/** @param {Edge} edge @param {Pen} pen */
function drawLabel(edge, pen) {
  const { label, text } = edge;
  if (!label) return [];
  const middle = { x: label.x + label.width / 2, y: label.y + 10.5, "text-anchor": "middle" };
  const parts = [svg("rect", { ...label, rx: 3 }), svg("text", { class: "label", ...middle }, text)];
  const group = svg("g", { class: "edge-label" }, svg("title", {}, tipOf(edge, pen)), ...parts);
  group.addEventListener("click", () => pen.chooseEdge(edge));
  return [group];
}

/** @param {PlacedBox} placed @param {Pen} pen */
function drawBox({ box, title, lines, isOpen, x, y, width, height }, pen) {
  const isWide = ["node", "block", "body"].includes(box.kind);
  const outline = { width, height, rx: isWide ? 5 : TITLE_HEIGHT / 2 };
  const heat = { findings: 0, cost: box.cost ?? 0, numbers: box.share ?? 0 }[pen.colouring];
  const status = pen.colouring === "cost" ? undefined : box.status;
  const start = isWide
    ? { x: PADDING + (canOpen(box) ? CHEVRON_WIDTH : 0), "text-anchor": "start" }
    : { x: width / 2, "text-anchor": "middle" };
  const copies = box.kind === "block" && !isOpen && (box.repeats ?? 1) > 1 ? [6, 3] : [];
  const classes = [
    box.kind,
    isOpen && "open",
    box.isFolded && "folded",
    status,
    heat >= 0.001 && `hot ${pen.colouring}`,
  ];
  const group = svg(
    "g",
    {
      class: ["box", ...classes].filter(Boolean).join(" "),
      transform: `translate(${x},${y})`,
      "data-id": box.id,
      role: "button",
      ...(canOpen(box) ? { "aria-expanded": String(isOpen) } : {}),
    },
    svg("title", {}, [box.title, box.label ?? box.name, ...(box.messages ?? [])].filter(Boolean).join("\n")),
    ...copies.map((shift) => svg("rect", { class: "copy", x: shift, y: shift, ...outline })),
    svg("rect", { class: "halo", x: -3, y: -3, width: width + 6, height: height + 6, rx: outline.rx + 3 }),
    ...(isOpen ? [] : [svg("rect", { class: "ground", ...outline })]),
    svg("rect", { class: "outline", ...outline }),
    svg("text", { class: "title", y: 16.5, ...start }, title),
  );
  const family = box.kind === "node" && pen.operators[box.title]?.family;
  if (family)
    group.append(svg("rect", { class: `stripe ${family}`, x: 2, y: 5, width: 3.5, height: height - 10, rx: 1.5 }));
  if (canOpen(box)) {
    group.append(svg("rect", { class: "handle", width, height: isOpen ? TITLE_HEIGHT : height }));
    group.append(svg("path", { class: "chevron", d: isOpen ? "M9,10 l4,4 l4,-4" : "M11,8 l4,4 l-4,4" }));
  }
  lines.forEach(({ text, style, row }, index) => {
    const place = { x: PADDING, y: TITLE_HEIGHT + index * ROW_HEIGHT + 9 };
    const look = [style, row?.opens && "opens", row?.status].filter(Boolean).join(" ");
    const drawn = group.appendChild(svg("text", { class: look, ...place }, text));
    if (row?.opens) activate(drawn, (how) => pen.chooseRow(box, row, how));
  });
  group.style.setProperty("--heat", String(0.1 + 0.45 * Math.sqrt(heat)));
  if (heat >= 0.005 || (heat && pen.colouring === "numbers")) {
    group.append(svg("text", { class: "share", x: width - 12, y: 16.5, "text-anchor": "end" }, percent(heat)));
  }
  if (status) {
    group.append(
      svg("circle", { class: "badge", cx: width, cy: 0, r: 8 }),
      svg("text", { class: "mark", x: width, y: 4, "text-anchor": "middle" }, MARKS[status].sign),
    );
  }
  activate(group, (how) => pen.choose(box, how));
  return group;
}

/** @param {SVGElement} target @param {(how: Activation) => void} act */
function activate(target, act) {
  target.setAttribute("tabindex", "0");
  target.addEventListener("click", (event) => {
    event.stopPropagation();
    act({ takeFocus: event.detail > 1, clicks: event.detail });
  });
  target.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.stopPropagation();
    act({ takeFocus: event.key === "Enter", clicks: 0 });
  });
}
