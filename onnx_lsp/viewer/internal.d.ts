// What the view needs of the editor or the page that it is in, and what its modules hand each other.

import type { Box, Match, Operator, Overview, Place, Query, Row, Value, ValueEnds, Weight } from "./types";

export type * from "./types";

export interface Host {
  /** A text says why there is no graph. */
  overview(query: Query): Promise<Overview | string>;
  search(query: string, limit: number): Promise<Match[]>;
  ends(value: string): Promise<ValueEnds>;
  /** A text says why it cannot be read. */
  weight(value: string, start: number): Promise<Weight | string>;
  /** Whether a weight's values can be had from any `start`. */
  hasAllValues: boolean;
  reveal(place: Place, takeFocus: boolean): void;
  /** What the panel shows while nothing is selected. */
  about?: HTMLElement[];
  /** Only an editor has any. */
  actions?(box: Box): Promise<Action[]>;
  save(svg: string): void;
}

export interface Action {
  title: string;
  run: () => unknown;
}

/** A box, with the value that led to it; or else a value, with the box at which it was chosen. */
export interface Selection {
  chain: string[];
  value?: string;
  isValue?: boolean;
}

/** A box on the screen. Only an open one has an `inside`. */
export interface Shown {
  box: Box;
  around: Shown[];
  inside?: Shown[];
}

export type Ends = Record<"inputs" | "outputs" | "sizes" | "former", string[]>;

export interface Wire {
  source: Shown;
  target: Shown;
  kind: "value" | "size" | "former";
  values: string[];
}

export interface Scene {
  root: Shown;
  wires: Wire[];
  values: Record<string, Value>;
  operators: Record<string, Operator>;
  hasProducer: (key: string) => boolean;
}

export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

/** `x` and `y` are of its top left corner. */
export type Rectangle = Point & Size;

export type Wanted = Size & { pin?: "top" | "bottom" };

/** Between two boxes of one level, by their indexes. `exit` and `entry` are ports of open boxes, from their middles. */
export interface Link {
  source: number;
  target: number;
  bundle: string;
  labelWidth: number;
  /** It carries no data, and gives way to those that do. */
  isWeak: boolean;
  exit?: number;
  entry?: number;
}

/** A box, or a point that a link passes `step` layers after its source. `x` is its middle. */
export interface Slot extends Size {
  x: number;
  order: number;
  layer: number;
  step: number;
  above: Join[];
  below: Join[];
}

/** A link's way from one layer to the next. A loose one is the turn of a link that runs back, and is never upright. */
export interface Join extends Pick<Link, "exit" | "entry" | "isWeak"> {
  upper: Slot;
  lower: Slot;
  isLoose: boolean;
}

export interface Route {
  points: Point[];
  label?: Rectangle;
  isBackward: boolean;
}

export type Edge = Route & { wire: Wire; text: string };

export interface Line {
  text: string;
  style: "name" | "row" | "label";
  row?: Row;
}

export interface PlacedBox extends Rectangle {
  box: Box;
  /** The ids of the boxes around it, and its own. */
  chain: string[];
  title: string;
  lines: Line[];
  isOpen: boolean;
}

/** All places are in the whole picture. A box comes before those inside it. */
export interface Layout extends Size {
  places: Map<string, PlacedBox>;
  edges: Edge[];
}

export type Measure = (text: string, style: Line["style"] | "title") => number;
export type Colouring = "findings" | "cost" | "numbers";
