// Panning and zooming.

/** @import { Point, Rectangle, Size } from "./internal" */

const READABLE_SCALE = 0.7;
const MARGIN = 16;
const CLICK_DISTANCE = 4;

export class Camera {
  #x = 0;
  #y = 0;
  #scale = 1;
  #canvas;
  #viewport;

  /** @param {SVGSVGElement} canvas @param {SVGElement} viewport */
  constructor(canvas, viewport) {
    this.#canvas = canvas;
    this.#viewport = viewport;
    // The wheel scrolls, as in a text. With Ctrl or Cmd, or as a pinch, it zooms.
    canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const { left, top } = canvas.getBoundingClientRect();
        const factor = 2 ** (-Math.max(-25, Math.min(25, event.deltaY)) / 100);
        if (event.ctrlKey || event.metaKey) this.zoom(factor, { x: event.clientX - left, y: event.clientY - top });
        else this.#move(this.#x - event.deltaX, this.#y - event.deltaY);
      },
      { passive: false },
    );
    canvas.addEventListener("pointerdown", (down) => {
      if (!down.button) this.#drag(down);
    });
    // The picture stays where it is when the panel takes some of its room.
    let width = innerWidth;
    addEventListener("resize", () => {
      this.#move(this.#x + (innerWidth - width) / 2, this.#y);
      width = innerWidth;
    });
  }

  /** Once the pointer is captured, letting go is no click on a box. @param {PointerEvent} down */
  #drag(down) {
    const [x, y, ending] = [this.#x, this.#y, new AbortController()];
    const options = { signal: ending.signal };
    addEventListener(
      "pointermove",
      ({ clientX, clientY }) => {
        const [right, lower] = [clientX - down.clientX, clientY - down.clientY];
        if (Math.hypot(right, lower) > CLICK_DISTANCE) this.#canvas.setPointerCapture(down.pointerId);
        if (this.#canvas.hasPointerCapture(down.pointerId)) this.#move(x + right, y + lower);
      },
      options,
    );
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => ending.abort(), options);
  }

  /** @param {number} x @param {number} y */
  #move(x, y, scale = this.#scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.#viewport.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  }

  /** @param {number} factor @param {Point} about */
  zoom(factor, about = { x: this.#canvas.clientWidth / 2, y: this.#canvas.clientHeight / 2 }) {
    const ratio = Math.max(0.02, Math.min(3, this.#scale * factor)) / this.#scale;
    this.#move(about.x + (this.#x - about.x) * ratio, about.y + (this.#y - about.y) * ratio, this.#scale * ratio);
  }

  /** In the picture's units. @param {number} x @param {number} y */
  pan(x, y) {
    this.#move(this.#x + x * this.#scale, this.#y + y * this.#scale);
  }

  /** All of the picture, or its top if it would have to be smaller than `least`. @param {Size} size */
  fit({ width, height }, least = 0) {
    const { clientWidth, clientHeight } = this.#canvas;
    const scale = Math.max(
      least,
      Math.min(1, (clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height),
      0.02,
    );
    this.#move((clientWidth - width * scale) / 2, Math.max(MARGIN, (clientHeight - height * scale) / 2), scale);
  }

  /** For a new picture. @param {Size} size */
  open(size) {
    this.fit(size, READABLE_SCALE);
  }

  /** Of a box that is larger than the screen, its top. @param {Rectangle} box */
  bringIntoView({ x, y, width, height }) {
    const [scale, { clientWidth, clientHeight }] = [this.#scale, this.#canvas];
    const [left, top] = [this.#x + x * scale, this.#y + y * scale];
    const isBeside = left < 0 || left + width * scale > clientWidth;
    const isAboveOrBelow = top < MARGIN || top + height * scale > clientHeight - MARGIN;
    this.#move(
      this.#x + (isBeside ? (clientWidth - width * scale) / 2 - left : 0),
      this.#y + (isAboveOrBelow ? Math.max(MARGIN, (clientHeight - height * scale) / 2) - top : 0),
    );
  }
}
