// The verdict of a comparison of numbers, and its table of suspects.

import { button, html, percent, withCode } from "./elements.js";
/** @import { Numbers, Suspect } from "./internal" */

/** @param {Numbers} numbers @param {(suspect: Suspect) => void} show */
export function numbersReport({ agrees, summary, circumstances, outputs, suspects }, show) {
  /** @type {HTMLElement[]} */
  const parts = [html("p", { class: `verdict ${agrees ? "agrees" : "differs"}` }, ...withCode(summary))];
  parts.push(html("p", { class: "circumstances" }, ...withCode(circumstances)));
  if (suspects.length) {
    const head = ["Share of the error", "Node in the reference", "Alone, at the outputs"];
    const rows = suspects.map((suspect) => suspectRow(suspect, () => show(suspect)));
    parts.push(
      html("table", { class: "suspects" }, html("tr", {}, ...head.map((title) => html("th", {}, title))), ...rows),
    );
  }
  if (outputs.length > 1) {
    const rows = outputs.map(({ name, error, rejected }) =>
      html("tr", { class: rejected ? "rejected" : "" }, html("td", { class: "node" }, name), html("td", {}, error)),
    );
    parts.push(html("table", { class: "outputs" }, ...rows));
  }
  return parts;
}

/** @param {Suspect} suspect @param {() => void} show */
function suspectRow({ name, operator, call, share, effect }, show) {
  const bar = html("span", { class: "bar" });
  bar.style.width = `${Math.max(1, 80 * share)}px`;
  const where = ` ${name}${call ? ` in the call for ${call}` : ""}`;
  return html(
    "tr",
    {},
    html("td", { class: "share" }, html("span", {}, percent(share)), bar),
    html("td", { class: "node" }, button({ title: operator + where }, show, html("b", {}, operator), where)),
    html("td", { class: "effect" }, effect),
  );
}
