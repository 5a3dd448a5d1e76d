// The graph view in its panel: the extension answers its questions.

import type { FromView, Match, Overview, ToView } from "../../onnx_lsp/viewer/types";
import { GraphView } from "../../onnx_lsp/viewer/view.js";

const editor = acquireVsCodeApi();
const waiting = new Map<number, (result: unknown) => void>();
let questions = 0;

function post(message: FromView): void {
  editor.postMessage(message);
}

function answerTo<Result>(id: number): Promise<Result> {
  return new Promise((resolve) => waiting.set(id, resolve as (result: unknown) => void));
}

const view = new GraphView(document.body, {
  overview(query) {
    post({ kind: "overview", id: ++questions, query });
    return answerTo<Overview | string>(questions);
  },
  search(query) {
    post({ kind: "search", id: ++questions, query });
    return answerTo<Match[]>(questions);
  },
  reveal({ position, follow = false }, takeFocus) {
    if (position) post({ kind: "reveal", position, takeFocus, follow });
  },
  showActions({ id, kind, range }) {
    post(kind === "block" ? { kind: "actions", block: id } : { kind: "actions", position: range?.start });
  },
  save(svg) {
    post({ kind: "svg", svg });
  },
});

window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  if (data.kind === "export") view.export();
  if (data.kind === "changed") {
    editor.setState(data.model);
    void view.update(data.cause);
  }
  if (data.kind === "answer") {
    waiting.get(data.id)?.(data.result);
    waiting.delete(data.id);
  }
});
post({ kind: "ready" });
