// All that is known of the selected box or value.

import { button, html, MARKS, percent, withCode } from "./elements.js";
import { weightButton } from "./weights.js";
/** @import { Box, Host, Match, Operator, Overview, Role, Value } from "./internal" */
/** @typedef {{ overview: Overview, host: Host, showValue(key: string): void, showMatch(match: Match, value: string): void }} Desk */

const LISTED_ITEMS = 40;

/** A closed block's `ends` are the values on its wires. @param {Box} box @param {{ inputs: string[], outputs: string[] }} ends @param {Desk} desk */
export function boxDetails(box, ends, desk) {
  const operator = box.kind === "node" ? desk.overview.operators[box.title] : undefined;
  const isBlock = box.kind === "block" || box.kind === "body";
  const { inputs = [], outputs = [] } = isBlock ? ends : box;
  const shares = [
    box.share && `${percent(box.share)} of the numeric error`,
    box.cost && `${percent(box.cost)} of the ${desk.overview.cost}`,
  ];
  /** @param {string[]} keys @param {Role[]} roles @param {boolean} withReaders */
  const entries = (keys, roles = [], withReaders = false) =>
    listed(
      keys,
      (key, at) => key && valueEntry(key, roles[at] ?? roles.find((role) => role.isVariadic), withReaders, desk),
    );
  return [
    html("h2", {}, box.title),
    ...[box.label, box.name].flatMap((name) => (name ? html("p", { class: "code" }, name) : [])),
    ...[...(isBlock ? (box.rows ?? []).map(({ text }) => text) : []), ...shares].flatMap((line) =>
      line ? html("p", { class: "faint" }, line) : [],
    ),
    ...findingsOf(box),
    ...part(box.kind === "node" ? "Operands" : "Reads", entries(inputs, operator?.inputs)),
    ...part("Its bodies read", entries(box.captures ?? [])),
    ...part("Before, it read", entries(box.former ?? [])),
    ...part(box.kind === "node" ? "Results" : "Gives", entries(outputs, operator?.outputs, !isBlock)),
    ...part("Attributes", attributeEntries(box, operator)),
    ...part("Source", sourceOf(box, desk.host)),
    ...part("Documentation", operator?.about ? documentationOf(operator) : []),
  ];
}

/** @param {string} key @param {Desk} desk */
export function valueDetails(key, desk) {
  const value = desk.overview.values[key] ?? { label: "" };
  const ends = desk.host.ends(key);
  return [
    html("h2", { class: "code" }, value.name ?? key),
    ...factsOf(key, value, desk),
    ...findingsOf(value),
    later(ends, ({ producers, readers }) => [
      ...part("Comes from", matchLinks(producers, key, desk)),
      ...part("Read by", matchLinks(readers, key, desk)),
    ]),
    html("p", { class: "faint keys" }, "↓ goes to a reader and ↑ to the producer. ← and → choose among several."),
  ];
}

/** @param {string} title @param {HTMLElement[]} items */
function part(title, items) {
  return items.length ? [html("section", { "aria-label": title }, html("h3", {}, title), ...items)] : [];
}

/** @template Answer @param {Promise<Answer>} answer @param {(answer: Answer) => HTMLElement[]} shown */
function later(answer, shown) {
  const place = html("div");
  void answer.then((each) => place.append(...shown(each)));
  return place;
}

/** Of a long list, the rest is made only when it is asked for. */
/** @template Item @param {Item[]} items @param {(item: Item, index: number) => HTMLElement | ""} shown @returns {HTMLElement[]} */
function listed(items, shown, start = 0) {
  const end = start + LISTED_ITEMS;
  const more = button(
    { class: "link" },
    () => more.replaceWith(...listed(items, shown, end)),
    `and ${items.length - end} more`,
  );
  const some = items.slice(start, end).flatMap((item, at) => shown(item, start + at) || []);
  return items.length > end ? [...some, more] : some;
}

/** @param {Box | Value} marked */
function findingsOf({ status, messages = [] }) {
  const sign = status ? `${MARKS[status].sign} ` : "";
  return messages.map((each, at) => html("p", { class: `finding ${status}` }, at ? "" : sign, ...withCode(each)));
}

/** @param {string} key @param {Role | undefined} role @param {boolean} withReaders @param {Desk} desk */
function valueEntry(key, role, withReaders, desk) {
  const value = desk.overview.values[key] ?? { label: "" };
  const name = button({ class: `link code ${value.status ?? ""}` }, () => desk.showValue(key), value.name ?? key);
  const readers = withReaders ? [later(desk.host.ends(key), (ends) => matchLinks(ends.readers, key, desk, "→ "))] : [];
  const head = html("span", { class: "role", title: role?.about ?? "" }, role?.name ?? "");
  return html("div", { class: "entry" }, head, html("div", {}, name, ...factsOf(key, value, desk), ...readers));
}

/** @param {string} key @param {Value} value @param {Desk} desk */
function factsOf(key, { label, type, run = [], isStored }, { host }) {
  const isListed = (type ?? label).endsWith("}") && !type?.endsWith("…}");
  return [
    html("p", { class: "code type" }, type ?? label),
    ...run.map((line) => html("p", { class: "run" }, line)),
    ...(isStored && !isListed ? [weightButton((start) => host.weight(key, start), host.hasAllValues)] : []),
  ];
}

/** @param {Match[]} matches @param {string} key @param {Desk} desk */
function matchLinks(matches, key, desk, lead = "") {
  return listed(matches, (match) =>
    button(
      { class: "link match" },
      () => desk.showMatch(match, key),
      lead,
      html("b", {}, match.title),
      ` ${match.detail}`,
    ),
  );
}

/** Those that are written come first. @param {Box} box @param {Operator | undefined} operator */
function attributeEntries({ attributes = [] }, operator) {
  const [given, known] = [new Map(attributes), new Map(operator?.attributes.map((each) => [each.name, each]))];
  return [...new Set([...given.keys(), ...known.keys()])].map((name) => {
    const [text, { about = "", default: usual = null } = {}] = [given.get(name), known.get(name)];
    const note = usual === null ? "" : text === undefined || text === usual ? " (default)" : ` (default ${usual})`;
    const value = html("span", { class: text === undefined ? "code faint" : "code" }, text ?? usual ?? "not set");
    const head = html("span", { class: "role", title: about }, name);
    return html("div", { class: "entry" }, head, html("p", {}, value, html("span", { class: "faint" }, note)));
  });
}

/** It is Markdown, whose lines were broken for another width and whose links lead nowhere here. @param {Operator} operator */
function documentationOf({ about, since }) {
  const flowing = about
    .split("```")
    .map((text, at) => (at % 2 ? text : text.replace(/(?<=\S)\n(?=[\p{L}(`"])/gu, " ")));
  const version = since === null ? [] : [html("p", { class: "faint" }, `As it is since opset ${since}`)];
  return [
    ...version,
    html(
      "p",
      { class: "prose" },
      ...withCode(flowing.join("`").replace(/\*\*(\w[^*]*)\*\*|\[([^\]]+)\]\([^)]*\.md[^)]*\)/g, "$1$2")),
    ),
  ];
}

/** @param {Box} box @param {Host} host */
function sourceOf({ source = [], range }, host) {
  const lines = source.flatMap((line) => (line ? html("p", { class: "code" }, line) : []));
  const go = () => host.reveal({ position: range?.start ?? null }, true);
  return range ? [...lines, button({ class: "link" }, go, `Line ${range.start.line + 1} of the text`)] : lines;
}
