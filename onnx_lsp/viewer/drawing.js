// A layout as SVG elements.

import { percent, svg } from "./elements.js";
import { insetOf, PADDING, ROW_HEIGHT, TITLE_HEIGHT } from "./layout.js";
/** @import { Box, Colouring, Layout, Measure, Place, PlacedBox, Point } from "./types" */
/** @typedef {{ colouring: Colouring, choose(box: Box, takeFocus: boolean): void, enter(place: Place, takeFocus: boolean): void }} Pen */

const MARKS = { error: "✕", difference: "≠", warning: "!" };
const ARROW = 6;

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

/** @param {Layout} layout @param {Pen} pen @returns {SVGElement[]} */
export function draw({ boxes, edges }, pen) {
  return [...edges.map(drawEdge), ...edges.flatMap(drawLabel), ...boxes.flatMap((placed) => drawBox(placed, pen))];
}

/** @param {Layout["edges"][number]} placed */
function drawEdge({ edge, points, isBackward }) {
  const path = points.map(({ x, y }, index) => {
    const before = points[index - 1];
    return before ? `C${before.x},${(before.y + y) / 2} ${x},${(before.y + y) / 2} ${x},${y}` : `M${x},${y}`;
  });
  const tip = /** @type {Point} */ (points.at(-1));
  return svg(
    "g",
    { class: `edge ${isBackward ? "backward" : ""}`, "data-source": edge.source, "data-target": edge.target },
    svg("title", {}, `${edge.name}: ${edge.type}`),
    svg("path", { class: "line", d: path.join(" ") }),
    svg("path", { class: "arrow", d: `M${tip.x},${tip.y} l${-ARROW / 2},${isBackward ? ARROW : -ARROW} h${ARROW} z` }),
  );
}

/** @param {Layout["edges"][number]} placed */
function drawLabel({ edge, label, text }) {
  if (!label) return [];
  const middle = { x: label.x + label.width / 2, y: label.y + 10.5, "text-anchor": "middle" };
  const parts = [svg("rect", { ...label, rx: 3 }), svg("text", { class: "label", ...middle }, text)];
  return [svg("g", { class: "edge-label" }, svg("title", {}, `${edge.name}: ${edge.type}`), ...parts)];
}

/** All that is known of a box, a line each. @param {Box} box */
export function detailsOf({ kind, title, name, type, rows, notes = [], messages }) {
  const value = [name, type].filter(Boolean).join(": ");
  return [
    ["node", "block"].includes(kind) ? title : "",
    value,
    ...rows.map((row) => row.text),
    ...notes,
    ...messages,
  ].filter(Boolean);
}

/** @param {PlacedBox} placed @param {Pen} pen @returns {SVGElement[]} */
function drawBox(placed, pen) {
  const { box, title, lines, inside, x, y, width, height } = placed;
  const isWide = ["node", "block"].includes(box.kind);
  const outline = { width, height, rx: isWide ? 5 : Math.min(height, TITLE_HEIGHT) / 2 };
  const heat = { findings: 0, cost: box.cost ?? 0, numbers: box.share }[pen.colouring];
  const status = pen.colouring === "cost" ? null : box.status;
  const start = isWide
    ? { x: PADDING + (box.kind === "block" ? 14 : 0), "text-anchor": "start" }
    : { x: width / 2, "text-anchor": "middle" };
  const copies = box.kind === "block" && !inside && (box.repeats ?? 1) > 1 ? [6, 3] : [];
  const group = svg(
    "g",
    {
      class: `box ${box.kind} ${inside ? "open" : ""} ${status ?? ""} ${heat >= 0.001 ? `hot ${pen.colouring}` : ""}`,
      transform: `translate(${x},${y})`,
      "data-id": box.id,
      role: "button",
      ...(box.kind === "block" ? { "aria-expanded": String(Boolean(inside)) } : {}),
    },
    svg("title", {}, detailsOf(box).join("\n")),
    ...copies.map((shift) => svg("rect", { class: "copy", x: shift, y: shift, ...outline })),
    svg("rect", { class: "halo", x: -3, y: -3, width: width + 6, height: height + 6, rx: outline.rx + 3 }),
    svg("rect", { class: "ground", ...outline }),
    svg("rect", { class: "outline", ...outline }),
    svg(
      "text",
      box.kind === "port" ? { class: "name", y: 12, ...start } : { class: "title", y: 16.5, ...start },
      title,
    ),
  );
  if (box.kind === "block") {
    group.append(svg("rect", { class: "handle", width, height: inside ? TITLE_HEIGHT : height }));
    group.append(svg("path", { class: "chevron", d: inside ? "M9,10 l4,4 l4,-4" : "M11,8 l4,4 l-4,4" }));
  }
  lines.forEach(({ text, style, row }, index) => {
    const place = { x: PADDING, y: TITLE_HEIGHT + index * ROW_HEIGHT + 9 };
    const drawn = group.appendChild(svg("text", { class: row?.opens ? "row opens" : style, ...place }, text));
    if (row?.opens) activate(drawn, (takeFocus) => pen.enter(row, takeFocus));
  });
  group.style.setProperty("--heat", String(0.1 + 0.45 * Math.sqrt(heat)));
  if (heat >= 0.005 || (heat && pen.colouring === "numbers")) {
    group.append(svg("text", { class: "share", x: width - 12, y: 16.5, "text-anchor": "end" }, percent(heat)));
  }
  if (status) {
    group.append(
      svg("circle", { class: "badge", cx: width, cy: 0, r: 8 }),
      svg("text", { class: "mark", x: width, y: 4, "text-anchor": "middle" }, MARKS[status]),
    );
  }
  activate(group, (takeFocus) => pen.choose(box, takeFocus));
  if (!inside) return [group];
  const inset = insetOf(placed);
  return [group, svg("g", { transform: `translate(${x + inset.x},${y + inset.y})` }, ...draw(inside, pen))];
}

/** @param {SVGElement} target @param {(takeFocus: boolean) => void} act */
function activate(target, act) {
  target.setAttribute("tabindex", "0");
  target.addEventListener("click", (event) => {
    event.stopPropagation();
    act(event.detail > 1);
  });
  target.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.stopPropagation();
    act(event.key === "Enter");
  });
}
