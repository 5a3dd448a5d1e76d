// A layout as SVG elements. Whatever comes from the model is set as text, never as markup.

import type { Point } from "@dagrejs/dagre";
import { curveBasis, line } from "d3-shape";
import type { Position } from "../src/picture";
import {
  type Layout,
  type Measure,
  PADDING,
  type PlacedBox,
  type PlacedEdge,
  ROW_HEIGHT,
  TITLE_HEIGHT,
} from "./layout";

export type Reveal = (position: Position, takeFocus: boolean) => void;

const MARKS = { error: "✕", difference: "≠", warning: "!" };
const ARROW = 6;
const STUB = 9;
const curve = line<Point>(
  (point) => point.x,
  (point) => point.y,
).curve(curveBasis);

export function element<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string | number> = {},
  ...children: (Node | string)[]
): SVGElementTagNameMap[Tag] {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

export function percent(share: number): string {
  return share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

/** Measures text in the fonts that the style sheet gives it. */
export function measurer(canvas: SVGElement): Measure {
  const context = document.createElement("canvas").getContext("2d");
  const fonts = new Map<string, string>();
  return (text, style) => {
    if (!fonts.has(style)) {
      const probe = canvas.appendChild(element("text", { class: style }));
      const { fontWeight, fontSize, fontFamily } = getComputedStyle(probe);
      fonts.set(style, `${fontWeight} ${fontSize} ${fontFamily}`);
      probe.remove();
    }
    if (context) context.font = fonts.get(style) ?? "";
    return Math.ceil(context?.measureText(text).width ?? 0);
  };
}

export function draw({ boxes, edges }: Layout, reveal: Reveal): SVGElement[] {
  return [
    ...edges.map(drawEdge),
    ...edges.flatMap(drawLabel),
    ...Array.from(boxes.values(), (placed) => drawBox(placed, reveal)),
  ];
}

function drawEdge({ edge, points }: PlacedEdge): SVGElement {
  const [before = { x: 0, y: 0 }, tip = before] = points.slice(-2);
  const degrees = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  return element(
    "g",
    { class: "edge", "data-source": edge.source, "data-target": edge.target },
    element("title", {}, `${edge.name}: ${edge.type}`),
    element("path", { class: "line", d: curve(points) ?? "" }),
    element("path", {
      class: "arrow",
      d: `M0,0 L${-ARROW},${-ARROW / 2} v${ARROW} z`,
      transform: `translate(${tip.x},${tip.y}) rotate(${degrees})`,
    }),
  );
}

function drawLabel({ edge, label }: PlacedEdge): SVGElement[] {
  if (!label) return [];
  const { x, y, width, text } = label;
  return [
    element(
      "g",
      { class: "edge-label" },
      element("title", {}, `${edge.name}: ${edge.type}`),
      element("rect", { x: x - width / 2, y: y - 7, width, height: 14, rx: 3 }),
      element("text", { class: "label", x, y: y + 3.5, "text-anchor": "middle" }, text),
    ),
  ];
}

function drawBox({ box, title, lines, x, y, width, height }: PlacedBox, reveal: Reveal): SVGElement {
  const isNode = box.kind === "node";
  const outline = { width, height, rx: isNode ? 5 : TITLE_HEIGHT / 2 };
  const summary = [isNode ? box.title : "", `${box.name}: ${box.type}`, ...box.rows.map((row) => row.text)];
  const group = element(
    "g",
    {
      class: `box ${box.kind} ${box.status ?? ""} ${box.share ? "suspect" : ""}`,
      transform: `translate(${x - width / 2},${y - height / 2})`,
      "data-id": box.id,
      role: "button",
      tabindex: 0,
    },
    element("title", {}, [...summary, ...box.messages].filter(Boolean).join("\n")),
    element("rect", { class: "halo", x: -3, y: -3, width: width + 6, height: height + 6, rx: outline.rx + 3 }),
    element("rect", { class: "ground", ...outline }),
    element("rect", { class: "outline", ...outline }),
    element(
      "text",
      { class: "title", y: 16.5, ...(isNode ? { x: PADDING } : { x: width / 2, "text-anchor": "middle" }) },
      title,
    ),
  );
  lines.forEach(({ text, style, row }, index) => {
    const place = { x: PADDING, y: TITLE_HEIGHT + index * ROW_HEIGHT + 10 };
    const drawn = group.appendChild(element("text", { class: row?.opens ? "row opens" : style, ...place }, text));
    if (row?.opens) activate(drawn, row.position, reveal);
  });
  if (box.share) {
    group.style.setProperty("--heat", String(0.15 + 0.45 * Math.sqrt(box.share)));
    group.append(element("text", { class: "share", x: width - 14, y: 16.5, "text-anchor": "end" }, percent(box.share)));
  }
  if (box.status) {
    group.append(
      element("circle", { class: "badge", cx: width, cy: 0, r: 8 }),
      element("text", { class: "mark", x: width, y: 4, "text-anchor": "middle" }, MARKS[box.status]),
    );
  }
  if (box.hiddenBefore) group.append(...stub(PADDING, 0, -STUB, box.hiddenBefore));
  if (box.hiddenAfter) group.append(...stub(PADDING, height, STUB, box.hiddenAfter));
  activate(group, box.range.start, reveal);
  return group;
}

/** Stands for the edges that lead out of the picture. */
function stub(x: number, y: number, length: number, count: number): SVGElement[] {
  return [
    element("path", { class: "stub", d: `M${x},${y} v${length}` }),
    element("text", { class: "name", x: x + 4, y: y + (length > 0 ? 11 : -4) }, `+${count}`),
  ];
}

function activate(target: SVGElement, position: Position, reveal: Reveal): void {
  target.setAttribute("tabindex", "0");
  target.addEventListener("click", (event) => {
    event.stopPropagation();
    reveal(position, event.detail > 1);
  });
  target.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.stopPropagation();
    reveal(position, event.key === "Enter");
  });
}
