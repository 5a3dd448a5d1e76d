// Find and the ends of a value, on a page that holds every level. For an editor, `graph_view/search.py` does the same.

import { added } from "./lists.js";
/** @import { Box, Match, Overview, ValueEnds } from "./internal" */
/** `path` is that of the innermost block around it, and `bodies` names the bodies around it. */
/** @typedef {{ box: Box, around: string[], path: string, bodies: string[] }} Entry */

export class Catalog {
  #values;
  /** @type {Entry[]} */
  #entries = [];
  /** @type {Map<string, Entry[]>} */
  #readers = new Map();
  /** @type {Map<string, Entry[]>} */
  #producers = new Map();

  /** @param {Overview} overview */
  constructor({ levels, values }) {
    this.#values = values;
    /** @param {string[]} around @param {string} path @param {string[]} bodies */
    const visit = (around, path, bodies) => {
      for (const box of levels[around.at(-1) ?? "root"]?.boxes ?? []) {
        const entry = { box, around, path, bodies };
        this.#entries.push(entry);
        for (const key of new Set(box.inputs)) added(this.#readers, key, entry);
        for (const key of box.outputs ?? []) added(this.#producers, key, entry);
        if (box.kind === "body") visit([...around, box.id], "", [...bodies, box.title]);
        else if (box.id in levels) visit([...around, box.id], box.path ?? path, bodies);
      }
    };
    visit([], "", []);
  }

  /** Readers of its size come last. @param {string} key @returns {ValueEnds} */
  ends(key) {
    /** @param {Entry[]} entries */
    const matches = (entries = []) =>
      entries
        .toSorted((a, b) => Number(a.box.isFolded ?? 0) - Number(b.box.isFolded ?? 0))
        .map((entry) => this.#boxMatch(entry));
    return { producers: matches(this.#producers.get(key)), readers: matches(this.#readers.get(key)) };
  }

  /** The `exact` matches have the query as their very name. @param {string} query @param {number} limit */
  search(query, limit) {
    const words = query
      .toLowerCase()
      .trim()
      .split(/\s+/)
      .map((word) => (word.startsWith("op:") ? `${word} ` : word).split("*"));
    /** @param {(string | undefined)[]} texts */
    const has = (...texts) => {
      const lines = texts.map((text = "") => text.toLowerCase());
      return texts.includes(query.trim()) || words.every((pieces) => lines.some((line) => hasInOrder(line, pieces)));
    };
    /** @type {[Match[], Match[]]} */
    const [exact, others] = [[], []];
    /** @param {(string | undefined)[]} names @param {() => Match} match */
    const add = (names, match) =>
      names.includes(query.trim()) ? exact.push(match()) : others.length < limit && others.push(match());
    for (const entry of this.#entries) {
      const { box, path } = entry;
      const marks = [box.status && `is:${box.status}`, box.share ? "is:suspect" : ""];
      const keys = (box.kind === "output" ? box.inputs : box.outputs) ?? [];
      if (box.kind === "node") {
        const names = [box.label, ...keys.map((key) => this.#nameOf(key))];
        if (has(`op:${box.title} `, ...names, `${path}/${box.name}`, ...marks)) add(names, () => this.#boxMatch(entry));
      } else if (box.path !== undefined) {
        if (has(box.path, box.name) && !has(path)) add([box.path], () => matchOf(entry, box.path ?? "", box.name));
      } else {
        for (const key of keys.filter((each) => has(this.#nameOf(each), ...marks))) {
          add([this.#nameOf(key)], () => ({ ...matchOf(entry, box.kind, this.#nameOf(key)), value: key }));
        }
      }
    }
    for (const [key, [reader]] of this.#readers) {
      const { row, node } = this.#values[key] ?? {};
      if (reader && row && !this.#producers.has(key) && has(this.#nameOf(key), node)) {
        add([this.#nameOf(key), node], () => ({ ...matchOf(reader, "constant", this.#nameOf(key)), value: key }));
      }
    }
    for (const [key, { isStored }] of Object.entries(this.#values)) {
      const name = this.#nameOf(key);
      if (isStored && !this.#readers.has(key) && !this.#producers.has(key) && has(name)) {
        add([name], () => ({ title: "unread constant", detail: name, chain: [], value: key }));
      }
    }
    // A name may look like a pattern, so a query is taken as both.
    const steps = query.toLowerCase().split(" > ");
    const runs = steps.length > 1 ? this.#runs(steps).slice(0, limit) : [];
    return { exact, others: [...others, ...runs.map((entry) => this.#boxMatch(entry))] };
  }

  /** The first node of each run of these operators in which one feeds the next. @param {string[]} operators */
  #runs(operators) {
    /** @type {Set<Entry> | undefined} */
    let starts;
    for (const pieces of operators.map((each) => `\n${each.trim()}\n`.split("*")).reverse()) {
      const next = starts;
      const fitting = this.#entries.filter(
        ({ box }) => box.kind === "node" && hasInOrder(`\n${box.title.toLowerCase()}\n`, pieces),
      );
      starts = new Set(
        fitting.filter(
          ({ box }) =>
            !next || box.outputs?.some((key) => key && this.#readers.get(key)?.some((each) => next.has(each))),
        ),
      );
    }
    return [...(starts ?? [])];
  }

  /** @param {string} key */
  #nameOf(key) {
    return this.#values[key]?.name ?? key;
  }

  /** @param {Entry} entry */
  #boxMatch(entry) {
    const { kind, title, label, outputs } = entry.box;
    if (kind !== "node") return matchOf(entry, kind, title);
    const result = this.#nameOf(outputs?.find(Boolean) ?? "");
    return matchOf(entry, title, !label || result.startsWith(label) ? result : `${label} → ${result}`);
  }
}

/** @param {Entry} entry @param {string} title @param {string} detail @returns {Match} */
function matchOf({ box, around, bodies }, title, detail) {
  return { title, detail: bodies.length ? `${detail} in ${bodies.join("/")}` : detail, chain: [...around, box.id] };
}

/** @param {string} text @param {string[]} pieces */
function hasInOrder(text, pieces) {
  let end = 0;
  return pieces.every((piece) => {
    const start = text.indexOf(piece, end);
    end = start + piece.length;
    return start >= 0;
  });
}
