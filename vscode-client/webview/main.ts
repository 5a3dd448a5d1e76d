// The graph view in its panel: the extension answers its questions.

import type { FromView, Match, Overview, Question, ToView, ValueEnds, Weight } from "../../onnx_lsp/viewer/types";
import { GraphView } from "../../onnx_lsp/viewer/view.js";

const editor = acquireVsCodeApi();
const waiting = new Map<number, (result: unknown) => void>();
let questions = 0;

function post(message: FromView): void {
  editor.postMessage(message);
}

/** The answer is a text if the question failed, and null if there is no graph. */
function ask<Result>(question: Question, params: object): Promise<Result | string | null> {
  post({ kind: "question", id: ++questions, question, params });
  return new Promise((resolve) => waiting.set(questions, resolve as (result: unknown) => void));
}

async function askOr<Result extends object>(nothing: Result, question: Question, params: object): Promise<Result> {
  const answer = await ask<Result>(question, params);
  return typeof answer === "string" ? nothing : (answer ?? nothing);
}

const NO_GRAPH = "There is no graph here.";
const view = new GraphView(document.body, {
  hasAllValues: true,
  overview: async (query) => (await ask<Overview>("overview", query)) ?? NO_GRAPH,
  search: (query, limit) => askOr<Match[]>([], "searchGraph", { query, limit }),
  ends: (value) => askOr<ValueEnds>({ producers: [], readers: [] }, "valueEnds", { value }),
  weight: async (value, start) => (await ask<Weight>("weight", { value, start })) ?? NO_GRAPH,
  reveal({ position, follow = false }, takeFocus) {
    if (position) post({ kind: "reveal", position, takeFocus, follow });
  },
  async actions({ id, kind, range }) {
    const params = { range: range && { start: range.start, end: range.start }, box: kind === "block" ? id : undefined };
    const titles = range ? await askOr<string[]>([], "actions", params) : [];
    return titles.map((title, index) => ({
      title,
      run() {
        post({ kind: "act", index });
      },
    }));
  },
  save(svg) {
    post({ kind: "svg", svg });
  },
});

window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  if (data.kind === "export") view.export();
  if (data.kind === "changed") {
    editor.setState(data.model);
    void view.update(data.cause, { hasCursorMoved: data.hasCursorMoved });
  }
  if (data.kind === "answer") {
    waiting.get(data.id)?.(data.result);
    waiting.delete(data.id);
  }
});
post({ kind: "ready" });
