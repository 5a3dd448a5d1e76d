// The verdict of a comparison of numbers, and its table of suspects.

import type { Numbers, Suspect } from "../src/picture";
import { percent, type Reveal } from "./drawing";

function html<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, style: string, ...children: (Node | string)[]) {
  const made = document.createElement(tag);
  made.className = style;
  made.append(...children);
  return made;
}

export function report({ agrees, summary, outputs, suspects }: Numbers, reveal: Reveal): HTMLElement[] {
  const words = summary.split("`").map((part, index) => (index % 2 ? html("code", "", part) : part));
  const parts: HTMLElement[] = [html("p", `verdict ${agrees ? "agrees" : "differs"}`, ...words)];
  if (suspects.length) {
    const head = ["Share of the error", "Node in the reference", "Alone, at the outputs"];
    const rows = suspects.map((suspect) => row(suspect, reveal));
    parts.push(html("table", "suspects", html("tr", "", ...head.map((title) => html("th", "", title))), ...rows));
  }
  if (outputs.length > 1) {
    const rows = outputs.map(({ name, error, rejected }) =>
      html("tr", rejected ? "rejected" : "", html("td", "node", name), html("td", "", error)),
    );
    parts.push(html("table", "outputs", ...rows));
  }
  return parts;
}

function row({ name, operator, call, share, effect, position }: Suspect, reveal: Reveal): HTMLElement {
  const bar = html("span", "bar");
  bar.style.width = `${Math.max(1, 80 * share)}px`;
  const link = html("button", "", html("b", "", operator), ` ${name}${call ? ` in the call for ${call}` : ""}`);
  link.title = link.textContent;
  link.addEventListener("click", () => {
    reveal(position, false);
  });
  return html(
    "tr",
    "",
    html("td", "share", html("span", "", percent(share)), bar),
    html("td", "node", link),
    html("td", "effect", effect),
  );
}
