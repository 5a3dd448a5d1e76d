// The answer to `onnx/graph`, and the messages between the extension and its graph view.

export interface Position {
  line: number;
  character: number;
}

export interface Row {
  text: string;
  position: Position;
  opens: boolean;
}

export interface Box {
  id: string;
  kind: "node" | "input" | "output" | "outer";
  title: string;
  name: string;
  type: string;
  rows: Row[];
  range: { start: Position; end: Position };
  status: "error" | "difference" | "warning" | null;
  messages: string[];
  /** Of the error that the last comparison of numbers found. */
  share: number;
  hiddenBefore: number;
  hiddenAfter: number;
}

export interface Edge {
  source: string;
  target: string;
  name: string;
  type: string;
}

export interface Suspect {
  name: string;
  operator: string;
  call: string | null;
  share: number;
  effect: string;
  position: Position;
}

export interface Numbers {
  agrees: boolean;
  summary: string;
  outputs: { name: string; error: string; rejected: boolean }[];
  suspects: Suspect[];
}

export interface Picture {
  version: number;
  path: { name: string; position: Position }[];
  total: number;
  partial: boolean;
  focus: string | null;
  boxes: Box[];
  edges: Edge[];
  numbers: Numbers | null;
}

/** After a mere move of the cursor, the view keeps its layout if it can. */
export type Cause = "cursor" | "content" | "document";

export type ToView =
  { kind: "picture"; picture: Picture; cause: Cause } | { kind: "notice"; text: string } | { kind: "export" };

export type FromView =
  { kind: "ready" } | { kind: "reveal"; position: Position; takeFocus: boolean } | { kind: "svg"; svg: string };
