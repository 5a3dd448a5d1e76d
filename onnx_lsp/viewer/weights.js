// A weight's range, histogram and values, which are read only when the user asks.

import { button, html, svg, withCode } from "./elements.js";
/** @import { Weight } from "./internal" */
/** @typedef {(start: number) => Promise<Weight | string>} Reader */

const VALUES_IN_A_ROW = 4;

/** @param {Reader} read @param {boolean} canTurn Whether other values than the first can be had. */
export function weightButton(read, canTurn) {
  const place = html("div", { class: "weight", "aria-live": "polite", tabindex: -1 });
  /** @param {number} start */
  const show = async (start) => {
    place.focus({ preventScroll: true });
    if (!start) place.replaceChildren("Reading…");
    const weight = await read(start);
    place.replaceChildren(...(typeof weight === "string" ? withCode(weight) : weightReport(weight, canTurn && show)));
  };
  place.append(button({ class: "link" }, () => show(0), "Show the values"));
  return place;
}

/** @param {Weight} weight @param {false | ((start: number) => unknown)} turn */
function weightReport({ shape, count, start, summary, histogram, range, values }, turn) {
  if (!count) return [html("p", { class: "summary" }, "It is empty.")];
  const rows = [];
  const length = Math.max(shape.at(-1) ?? 1, 1) > 1 ? (shape.at(-1) ?? 1) : count;
  for (let at = 0, width; at < values.length; at += width) {
    width = Math.min(VALUES_IN_A_ROW, length - ((start + at) % length));
    const cells = values.slice(at, at + width).map((text) => html("td", {}, text));
    rows.push(html("tr", {}, html("th", {}, indexText(start + at, shape)), ...cells));
  }
  const end = start + values.length;
  const foot = html(
    "p",
    { class: "faint" },
    `Values ${(start + 1).toLocaleString("en")} to ${end.toLocaleString("en")} of ${count.toLocaleString("en")} `,
  );
  if (turn && values.length < count) foot.append(turner(end < count ? end : 0, shape, turn));
  return [
    html("p", { class: "summary" }, summary),
    ...(range ? bars(histogram, range) : []),
    html("div", { class: "values", tabindex: 0 }, html("table", {}, ...rows)),
    foot,
  ];
}

/** A field for the index to list from. @param {number} next @param {number[]} shape @param {(start: number) => unknown} turn */
function turner(next, shape, turn) {
  const field = html("input", { "aria-label": "The index to list from", value: indexText(next, shape), size: 12 });
  const go = () => {
    const typed = field.value.match(/\d+/g) ?? [];
    turn(shape.reduce((flat, size, axis) => flat * size + Math.min(Number(typed[axis] ?? 0), size - 1), 0));
  };
  field.addEventListener("keydown", ({ key }) => key === "Enter" && go());
  return html("span", {}, button({ class: "link" }, go, "List from"), " ", field);
}

/** @param {number} flat @param {number[]} shape */
function indexText(flat, shape) {
  const index = shape.toReversed().map((size) => {
    const place = flat % size;
    flat = (flat - place) / size;
    return place;
  });
  return `[${index.reverse().join(",")}]`;
}

/** A bar with any value in it stays visible beside the highest. @param {number[]} counts @param {[string, string]} range */
function bars(counts, [low, high]) {
  const most = Math.max(...counts);
  const drawn = counts.map((count, x) => {
    const height = count && Math.max(2, (100 * count) / most);
    return svg("rect", { x, y: 100 - height, width: 0.85, height }, svg("title", {}, count.toLocaleString("en")));
  });
  const frame = { viewBox: `0 0 ${counts.length} 100`, preserveAspectRatio: "none" };
  return [
    svg(
      "svg",
      { class: "histogram", role: "img", "aria-label": `A histogram from ${low} to ${high}`, ...frame },
      ...drawn,
    ),
    html("p", { class: "axis faint" }, html("span", {}, low), html("span", {}, high)),
  ];
}
