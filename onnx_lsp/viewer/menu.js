// A menu at a point, for the mouse and for the keyboard.

import { button, html } from "./elements.js";
/** @import { Action, Point } from "./internal" */

/** The `further` actions are added when they come. @param {Point} at @param {Action[]} actions @param {Promise<Action[]>} [further] */
export function showMenu(at, actions, further) {
  const [menu, before] = [html("div", { id: "menu", role: "menu" }), document.activeElement];
  const close = () =>
    (before instanceof SVGElement || before instanceof HTMLElement) && before.focus({ preventScroll: true });
  /** @param {Action[]} some */
  const add = (some) => {
    for (const { title, run } of some) {
      const choose = () => {
        close();
        menu.remove();
        run();
      };
      menu.append(button({ role: "menuitem" }, choose, title));
    }
    menu.style.left = `${Math.max(0, Math.min(at.x, innerWidth - menu.offsetWidth))}px`;
    menu.style.top = `${Math.max(0, Math.min(at.y, innerHeight - menu.offsetHeight))}px`;
  };
  menu.addEventListener("keydown", (event) => {
    const items = [...menu.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) items.at((items.findIndex((item) => item === event.target) + step) % items.length)?.focus();
    if (event.key === "Escape") close();
    if (step || event.key === "Escape") event.preventDefault();
    event.stopPropagation();
  });
  // Safari gives a clicked button no focus, and the menu would close before the click.
  menu.addEventListener("mousedown", (event) => event.preventDefault());
  menu.addEventListener("focusout", () => setTimeout(() => menu.contains(document.activeElement) || menu.remove()));
  document.body.append(menu);
  add(actions);
  menu.querySelector("button")?.focus();
  void further?.then(add);
}
