// The graph view: shows the pictures that the extension sends, and reports clicks.

import type { Cause, FromView, Picture, ToView } from "../src/picture";
import { Camera } from "./camera";
import { draw, measurer, type Reveal } from "./drawing";
import { standaloneSvg } from "./exporting";
import { type Layout, layOut } from "./layout";
import { report } from "./numbers";

const editor = acquireVsCodeApi();
const canvas = part("canvas") as SVGSVGElement;
const viewport = part("viewport") as SVGGElement;
const camera = new Camera(canvas, viewport);
let shown: { picture: Picture; layout: Layout } | undefined;

function part(id: string): Element {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

function post(message: FromView): void {
  editor.postMessage(message);
}

const reveal: Reveal = (position, takeFocus) => {
  post({ kind: "reveal", position, takeFocus });
};

function show(picture: Picture, cause: Cause): void {
  const earlier = cause !== "document" && shown && pathOf(shown.picture) === pathOf(picture) ? shown : undefined;
  const before = earlier?.layout.boxes.get(picture.focus ?? "");
  const isSurrounded = before && !before.box.hiddenBefore && !before.box.hiddenAfter;
  const isKept =
    cause === "cursor" && earlier?.picture.version === picture.version && (isSurrounded ?? !picture.partial);
  shown = isKept ? earlier : { picture, layout: layOut(picture, measurer(canvas)) };
  const focus = shown.layout.boxes.get(picture.focus ?? "");
  if (!isKept) {
    viewport.replaceChildren(...draw(shown.layout, reveal));
    describe(picture);
    // The box at the cursor stays where it is on the screen, and the rest moves around it.
    if (before && focus) camera.pan(before.x - focus.x, before.y - focus.y);
    else if (!earlier) camera.open(shown.layout, focus);
    else if (picture.partial) camera.recentre(shown.layout, focus);
  }
  for (const each of viewport.querySelectorAll<SVGElement>(".box, .edge")) {
    const { id, source, target } = each.dataset;
    each.classList.toggle("focus", picture.focus !== null && [id, source, target].includes(picture.focus));
  }
  if (focus) camera.bringIntoView(focus);
}

function pathOf({ path }: Picture): string {
  return JSON.stringify(path.map((step, index) => (index < path.length - 1 ? step : step.name)));
}

function describe({ path, partial, total, boxes, numbers }: Picture): void {
  const steps = path.map(({ name, position }) => {
    const step = document.createElement("button");
    step.textContent = name;
    step.addEventListener("click", () => {
      reveal(position, false);
    });
    return step;
  });
  const drawn = boxes.filter((box) => box.kind === "node").length;
  const all = `${total.toLocaleString("en")} ${total === 1 ? "node" : "nodes"}`;
  part("path").replaceChildren(...steps);
  part("count").textContent = partial ? `${drawn} of ${all}, near the cursor` : all;
  part("notice").textContent = "";
  part("numbers").replaceChildren(...(numbers ? report(numbers, reveal) : []));
}

function showNotice(text: string): void {
  shown = undefined;
  for (const id of ["viewport", "path", "count", "numbers"]) part(id).replaceChildren();
  part("notice").textContent = text;
}

function exportSvg(): void {
  if (shown) post({ kind: "svg", svg: standaloneSvg(viewport, shown.layout.width, shown.layout.height) });
}

part("zoom-in").addEventListener("click", () => {
  camera.scale(1.25);
});
part("zoom-out").addEventListener("click", () => {
  camera.scale(0.8);
});
part("fit").addEventListener("click", () => {
  if (shown) camera.fit(shown.layout);
});
part("export").addEventListener("click", exportSvg);
window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  if (data.kind === "picture") show(data.picture, data.cause);
  if (data.kind === "notice") showNotice(data.text);
  if (data.kind === "export") exportSvg();
});
post({ kind: "ready" });
