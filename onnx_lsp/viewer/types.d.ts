// The answer to `onnx/overview`, and what the view needs of the editor or the page that it is in.

export interface Position {
  line: number;
  character: number;
}

/** A page has no positions, and goes by `graph`. */
export interface Place {
  position: Position | null;
  graph?: string;
  /** Whether the blocks around it are to open. */
  follow?: boolean;
}

export interface Row extends Place {
  text: string;
  opens: boolean;
}

export interface Box {
  id: string;
  kind: "node" | "block" | "input" | "output" | "outer" | "port";
  title: string;
  name: string;
  type: string;
  rows: Row[];
  range: { start: Position } | null;
  status: "error" | "difference" | "warning" | null;
  messages: string[];
  notes?: string[];
  repeats?: number;
  side?: "in" | "out";
  /** Of the error that the last comparison of numbers found. */
  share: number;
  /** Of the graph's cost. */
  cost?: number;
}

export interface Edge {
  source: string;
  target: string;
  name: string;
  type: string;
}

export interface Level {
  boxes: Box[];
  edges: Edge[];
}

export interface Suspect extends Place {
  name: string;
  operator: string;
  call: string | null;
  share: number;
  effect: string;
}

export interface Numbers {
  agrees: boolean;
  summary: string;
  outputs: { name: string; error: string; rejected: boolean }[];
  suspects: Suspect[];
}

export interface Overview {
  version: number | null;
  graph: string;
  path: (Place & { name: string })[];
  total: number;
  folded: number;
  cost: string;
  open: string[];
  focus: string[];
  levels: Record<string, Level>;
  numbers: Numbers | null;
}

export interface Query {
  graph?: string;
  open?: string[];
  follow?: boolean;
}

export interface Match {
  title: string;
  detail: string;
  chain: string[];
}

/** After a mere move of the cursor, the view keeps its layout if it can. `reveal` is a move that the view asked for. */
export type Cause = "reveal" | "cursor" | "content" | "document";

export interface Host {
  /** A text says why there is no graph. */
  overview(query: Query): Promise<Overview | string>;
  search(query: string): Promise<Match[]>;
  reveal(place: Place, takeFocus: boolean): void;
  select?(box: Box): void;
  /** Only an editor has any. */
  showActions?(box: Box): void;
  save(svg: string): void;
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

export interface Route {
  points: Point[];
  label?: Rectangle;
  isBackward: boolean;
}

export interface Line {
  text: string;
  style: "name" | "row" | "label";
  row?: Row;
}

export interface PlacedBox extends Rectangle {
  box: Box;
  title: string;
  lines: Line[];
  inside?: Layout;
}

export interface Layout extends Size {
  boxes: PlacedBox[];
  edges: (Route & { edge: Edge; text: string })[];
}

export type Measure = (text: string, style: Line["style"] | "title") => number;
export type Colouring = "findings" | "cost" | "numbers";

export type ToView =
  | { kind: "changed"; cause: Cause; model?: string }
  | { kind: "answer"; id: number; result: unknown }
  | { kind: "export" };

export type FromView =
  | { kind: "ready" }
  | { kind: "overview"; id: number; query: Query }
  | { kind: "search"; id: number; query: string }
  | { kind: "reveal"; position: Position; takeFocus: boolean; follow: boolean }
  | { kind: "actions"; position?: Position; block?: string }
  | { kind: "svg"; svg: string };
