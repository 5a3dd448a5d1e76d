// Sizes for the boxes, and places for everything, from dagre.

import dagre, { type EdgeLabel, type NodeLabel, type Point } from "@dagrejs/dagre";
import type { Box, Edge, Picture } from "../src/picture";

export const TITLE_HEIGHT = 24;
export const ROW_HEIGHT = 16;
export const PADDING = 9;
const LABEL_HEIGHT = 14;
const MARGIN = 36;
const CHARACTERS = { title: 34, name: 30, row: 36, label: 52 };

export type Style = keyof typeof CHARACTERS;
export type Measure = (text: string, style: Style) => number;

export interface Line {
  text: string;
  style: Style;
  row?: Box["rows"][number];
}

export interface PlacedBox extends Point {
  box: Box;
  title: string;
  lines: Line[];
  width: number;
  height: number;
}

export interface PlacedEdge {
  edge: Edge;
  points: Point[];
  label?: Point & { text: string; width: number };
}

export interface Layout {
  width: number;
  height: number;
  boxes: Map<string, PlacedBox>;
  edges: PlacedEdge[];
}

export function layOut({ boxes, edges }: Picture, measure: Measure): Layout {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: 20, edgesep: 14, ranksep: 26, marginx: MARGIN, marginy: MARGIN });
  const sources = new Set(edges.map((edge) => edge.source));
  const sized = boxes.map((box) => {
    const title = shorten(box.title, "title");
    const lines = linesOf(box, sources.has(box.id) || box.hiddenAfter > 0);
    const widths = [
      measure(box.share ? `${title}   100%` : title, "title"),
      ...lines.map(({ text, style }) => measure(text, style)),
    ];
    const height = TITLE_HEIGHT + lines.length * ROW_HEIGHT + (lines.length ? 6 : 0);
    const size: NodeLabel = { width: Math.max(...widths, 40) + 2 * PADDING, height };
    graph.setNode(box.id, size);
    return { box, title, lines, size };
  });

  // A value that several nodes read has its type on the first of those edges.
  const labelled = new Set<string>();
  const routes = edges.map((edge, index) => {
    const value = `${edge.source} ${edge.name}`;
    const text = labelled.has(value) ? undefined : shorten(edge.type, "label");
    labelled.add(value);
    const route: EdgeLabel = text ? { width: measure(text, "label") + 8, height: LABEL_HEIGHT, labelpos: "c" } : {};
    graph.setEdge(edge.source, edge.target, route, String(index));
    return { edge, text, route };
  });

  if (boxes.length) dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph() as { width?: number; height?: number };
  // Where two orders are equally good, dagre takes the reverse of the text's. Mirrored, first operands are on the left.
  for (const place of [
    ...sized.map(({ size }) => size),
    ...routes.flatMap(({ route }) => [route, ...(route.points ?? [])]),
  ]) {
    place.x = width - (place.x ?? 0);
  }
  return {
    width,
    height,
    boxes: new Map(
      sized.map(({ size: { x = 0, y = 0, width, height }, ...rest }) => [
        rest.box.id,
        { ...rest, x, y, width, height },
      ]),
    ),
    edges: routes.map(({ edge, text, route: { points = [], x = 0, y = 0, width = 0 } }) => ({
      edge,
      points,
      label: text ? { text, x, y, width } : undefined,
    })),
  };
}

function linesOf(box: Box, hasEdgeOut: boolean): Line[] {
  const lines: Line[] = box.rows.map((row) => ({ text: shorten(row.text, "row"), style: "row", row }));
  if (box.kind === "node" && box.name) lines.unshift({ text: shorten(box.name, "name"), style: "name" });
  if (!hasEdgeOut && box.kind !== "output" && box.type)
    lines.push({ text: shorten(box.type, "label"), style: "label" });
  return lines;
}

/** Exporters' names differ at their ends, so it is the start or the middle that goes. */
function shorten(text: string, style: Style): string {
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
