// Panning and zooming.

import type { Point } from "@dagrejs/dagre";
import { select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import type { Layout, PlacedBox } from "./layout";

const READABLE_SCALE = 0.8;
const EDGE = 80;

export class Camera {
  private readonly behaviour = zoom<SVGSVGElement, unknown>().scaleExtent([0.03, 3]).clickDistance(4);
  private readonly selection;

  constructor(
    private readonly canvas: SVGSVGElement,
    viewport: SVGElement,
  ) {
    this.selection = select(canvas);
    this.behaviour
      // The wheel scrolls, as in the text beside it. With Ctrl or Cmd, or as a pinch, it zooms.
      .filter((event: MouseEvent) => (event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
      .wheelDelta((event: WheelEvent) => -Math.max(-25, Math.min(25, event.deltaY)) * 0.01)
      .on("zoom", ({ transform }: D3ZoomEvent<SVGSVGElement, unknown>) => {
        viewport.setAttribute("transform", transform.toString());
      });
    this.selection.call(this.behaviour).on("dblclick.zoom", null);
    // When the panel is resized, what was in the middle stays there.
    let { clientWidth: width, clientHeight: height } = canvas;
    window.addEventListener("resize", () => {
      const { k } = zoomTransform(canvas);
      this.pan((canvas.clientWidth - width) / 2 / k, (canvas.clientHeight - height) / 2 / k);
      ({ clientWidth: width, clientHeight: height } = canvas);
    });
    canvas.addEventListener("wheel", ({ ctrlKey, metaKey, deltaX, deltaY }) => {
      const { k } = zoomTransform(canvas);
      if (!ctrlKey && !metaKey) this.pan(-deltaX / k, -deltaY / k);
    });
  }

  scale(factor: number): void {
    this.behaviour.scaleBy(this.selection, factor);
  }

  pan(x: number, y: number): void {
    this.behaviour.translateBy(this.selection, x, y);
  }

  fit({ width, height }: Layout): void {
    this.centre({ x: width / 2, y: height / 2 }, this.fittingScale(width, height));
  }

  /** For a new picture: as much of it as stays readable. */
  open(layout: Layout, focus: PlacedBox | undefined): void {
    this.recentre(layout, focus, Math.max(READABLE_SCALE, this.fittingScale(layout.width, layout.height)));
  }

  /** On a box, or else on the top, with no more empty space than must be. */
  recentre({ width, height, boxes }: Layout, focus: PlacedBox | undefined, scale = zoomTransform(this.canvas).k): void {
    const wanted = focus ?? [...boxes.values()].sort((a, b) => a.y - b.y)[0] ?? { x: 0, y: 0 };
    const within = (at: number, length: number, room: number) =>
      length <= room ? length / 2 : Math.max(room / 2, Math.min(length - room / 2, at));
    const { clientWidth, clientHeight } = this.canvas;
    this.centre(
      { x: within(wanted.x, width, clientWidth / scale), y: within(wanted.y, height, clientHeight / scale) },
      scale,
    );
  }

  bringIntoView({ x, y, width, height }: PlacedBox): void {
    const transform = zoomTransform(this.canvas);
    const [left, top] = transform.invert([0, EDGE]);
    const [right, bottom] = transform.invert([this.canvas.clientWidth, this.canvas.clientHeight - EDGE]);
    this.pan(
      x - width / 2 < left || x + width / 2 > right ? (left + right) / 2 - x : 0,
      y - height / 2 < top || y + height / 2 > bottom ? (top + bottom) / 2 - y : 0,
    );
  }

  private fittingScale(width: number, height: number): number {
    return Math.min(1, this.canvas.clientWidth / width, this.canvas.clientHeight / height);
  }

  private centre({ x, y }: Point, scale: number): void {
    const middle = zoomIdentity.translate(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2);
    this.behaviour.transform(this.selection, middle.scale(scale).translate(-x, -y));
  }
}
