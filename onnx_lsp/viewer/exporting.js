// The picture as a file.

import { svg } from "./elements.js";
/** @import { Size } from "./internal" */

const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray"];
const TEXT = ["fill", "font-family", "font-size", "font-weight", "text-decoration"];
const BORDER = 20;
// XML cannot hold these, not even escaped.
const NOT_XML = /[^\t\n\r\x20-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu;

/** It stands alone: the theme's colours are written into it. @param {SVGElement} viewport @param {Size} size */
export function standaloneSvg(viewport, size) {
  const copy = /** @type {SVGElement} */ (viewport.cloneNode(true));
  copy.setAttribute("transform", `translate(${BORDER},${BORDER})`);
  const copies = copy.querySelectorAll("rect, path, circle, text");
  viewport.querySelectorAll("rect, path, circle, text").forEach((original, index) => {
    const style = getComputedStyle(original);
    for (const name of original.tagName === "text" ? TEXT : PAINT) {
      copies[index]?.setAttribute(name, style.getPropertyValue(name));
    }
  });
  for (const aid of copy.querySelectorAll(".halo, .handle, .reach")) aid.remove();
  const [width, height] = [size.width + 2 * BORDER, size.height + 2 * BORDER];
  const ground = svg("rect", { width, height, fill: getComputedStyle(document.body).backgroundColor });
  const whole = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, ground, copy);
  return new XMLSerializer().serializeToString(whole).replace(NOT_XML, "\uFFFD");
}
