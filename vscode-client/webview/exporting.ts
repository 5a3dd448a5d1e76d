import { element } from "./drawing";

const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray"];
const TEXT = ["fill", "font-family", "font-size", "font-weight"];
// XML cannot hold these, not even escaped.
const NOT_XML = /[^\t\n\r\x20-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu;

/** The picture as a file that stands alone: the theme's colours are written into it. */
export function standaloneSvg(viewport: SVGElement, width: number, height: number): string {
  const copy = viewport.cloneNode(true) as SVGElement;
  copy.removeAttribute("transform");
  const copies = copy.querySelectorAll("rect, path, circle, text");
  viewport.querySelectorAll("rect, path, circle, text").forEach((original, index) => {
    const style = getComputedStyle(original);
    for (const name of original.tagName === "text" ? TEXT : PAINT) {
      copies[index]?.setAttribute(name, style.getPropertyValue(name));
    }
  });
  for (const halo of copy.querySelectorAll(".halo")) halo.remove();
  const ground = element("rect", { width, height, fill: getComputedStyle(document.body).backgroundColor });
  const svg = element("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, ground, copy);
  return new XMLSerializer().serializeToString(svg).replace(NOT_XML, "\uFFFD");
}
