// The server's answers to the view, and the messages between the view and an editor.

export interface Position {
  line: number;
  character: number;
}

/** A page has no positions, and goes by `graph`. */
export interface Place {
  position?: Position | null;
  graph?: string;
  /** Whether the blocks around it are to open. */
  follow?: boolean;
}

export type Status = "error" | "added" | "removed" | "changed" | "difference" | "target" | "warning" | "note";

export interface Marked {
  /** Of the gravest among its messages. */
  status?: Status;
  messages?: string[];
}

/** One that `opens` leads into a function if it has a `graph`, and else into a body of its node. */
export interface Row extends Place {
  text: string;
  opens?: boolean;
  status?: Status;
}

/** Boxes name values by their keys in `Overview.values`. An empty key is an omitted operand or result. */
export interface Box extends Marked {
  id: string;
  /** An `outer` is a name that a bare list of nodes does not define. */
  kind: "node" | "block" | "body" | "input" | "output" | "outer";
  title: string;
  /** A node's results, by their short names where the text has those, or the class of a block's module. */
  name: string;
  /** A node's own name. */
  label?: string;
  /** A block's path. */
  path?: string;
  rows?: Row[];
  attributes?: [name: string, text: string][];
  /** A block has `inputs`, `outputs` and `sizes` only if its level is not in the answer. */
  inputs?: string[];
  outputs?: string[];
  /** What a node's bodies read from outside. Only a node with bodies has this field. */
  captures?: string[];
  /** The values from whose sizes its folded operands are computed. */
  sizes?: string[];
  /** What it read in the other model, and no longer does. */
  former?: string[];
  /** It computes a shape or a constant, and is drawn only on request. */
  isFolded?: boolean;
  /** The module with its line of Python, and that line's code. */
  source?: string[];
  range?: { start: Position } | null;
  repeats?: number;
  /** Of the error that the last comparison of numbers found. */
  share?: number;
  /** Of the graph's cost. */
  cost?: number;
}

export interface Level {
  boxes: Box[];
}

export interface Value extends Marked {
  /** Its type in short. */
  label: string;
  /** Its whole type and its known elements, if the label is not that. */
  type?: string;
  /** Its name, if the key is not that. */
  name?: string;
  /** The name of the Constant node that gives it. */
  node?: string;
  /** What stands for it in a reader's box while it has no wire. */
  row?: string;
  /** Whether `onnx/weight` can read it. */
  isStored?: boolean;
  /** What the last run found. */
  run?: string[];
}

export interface Role {
  name: string;
  about: string;
  isVariadic: boolean;
}

export interface Operator {
  about: string;
  family: "product" | "statistic" | "function" | "";
  /** The opset that last changed it. */
  since: number | null;
  inputs: Role[];
  outputs: Role[];
  attributes: { name: string; about: string; default: string | null }[];
}

/** The answer to `onnx/weight`. `values` are those from the flat index `start` on. */
export interface Weight {
  shape: number[];
  count: number;
  start: number;
  summary: string;
  histogram: number[];
  range?: [string, string];
  values: string[];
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
  circumstances: string;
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
  /** Its blocks and their figures are those before an edit. A query with `exact` renews them. */
  isProvisional: boolean;
  focus: string[];
  /** By the id of the open box. That of a node has its bodies, which are always open. */
  levels: Record<string, Level>;
  /** It may lack those that only pass, by the hundred, between closed blocks. */
  values: Record<string, Value>;
  /** By a node's title. */
  operators: Record<string, Operator>;
  /** How many nodes, inputs and outputs have each status. */
  marks: Partial<Record<Status, number>>;
  numbers: Numbers | null;
}

export interface Query {
  graph?: string;
  open?: string[];
  follow?: boolean;
  unfold?: boolean;
  exact?: boolean;
}

export interface Match {
  title: string;
  detail: string;
  chain: string[];
  /** If it is a value that matches. */
  value?: string;
  /** A page searches all of a model's graphs, and says in which one it is. */
  graph?: string;
}

/** The answer to `onnx/valueEnds`. */
export interface ValueEnds {
  producers: Match[];
  readers: Match[];
}

/** After a mere move of the cursor, the view keeps its layout if it can. `reveal` is a move that the view asked for. */
export type Cause = "reveal" | "cursor" | "content" | "document";

export type ToView =
  | { kind: "changed"; cause: Cause; hasCursorMoved: boolean; model?: string }
  | { kind: "answer"; id: number; result: unknown }
  | { kind: "export" };

export type Question = "overview" | "searchGraph" | "valueEnds" | "weight" | "actions";

export type FromView =
  | { kind: "ready" }
  | { kind: "question"; id: number; question: Question; params: object }
  | { kind: "reveal"; position: Position; takeFocus: boolean; follow: boolean }
  | { kind: "act"; index: number }
  | { kind: "svg"; svg: string };
