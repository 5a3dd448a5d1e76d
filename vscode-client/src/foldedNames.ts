// An exporter's long labels and names would push each operator off the screen, so they are folded.

import * as vscode from "vscode";
import { isModel, SECTION } from "./documents";

const NAME = String.raw`"(?:[^"\\]|\\.)*"|\w+`;
const HEAD = new RegExp(String.raw`^\s*(?:\[(${NAME})\]\s*)?((?:(?:${NAME})?, *)*(?:${NAME})) = [\w"]`, "d");
const SUFFIX = /_output_\d+$/;
const LONGEST_LINE = 2000;
const LONGEST_LABEL = 8;
const LONGEST_NAME = 18;
const KEPT = 14;
const MARGIN_LINES = 60;

export function registerFoldedNames(): { dispose(): unknown }[] {
  const folded = vscode.window.createTextEditorDecorationType({
    opacity: "0",
    letterSpacing: "-1ch",
    before: { contentText: "…", color: new vscode.ThemeColor("editorInlayHint.foreground") },
  });
  const fold = (editor: vscode.TextEditor) => {
    const isOn = vscode.workspace.getConfiguration(SECTION).get("foldNames") === true;
    if (isModel(editor.document)) editor.setDecorations(folded, isOn ? rangesIn(editor) : []);
  };
  const foldAll = () => {
    vscode.window.visibleTextEditors.forEach(fold);
  };
  foldAll();
  return [
    folded,
    vscode.window.onDidChangeVisibleTextEditors(foldAll),
    vscode.window.onDidChangeTextEditorVisibleRanges(foldAll),
    vscode.window.onDidChangeTextEditorSelection(foldAll),
    vscode.workspace.onDidChangeTextDocument(foldAll),
    vscode.workspace.onDidOpenTextDocument(foldAll), // also when the language changes
    vscode.workspace.onDidChangeConfiguration(foldAll),
  ];
}

/** A name is shown whole while a cursor is in it. */
function rangesIn({ document, visibleRanges, selections }: vscode.TextEditor): vscode.Range[] {
  const ranges = [];
  for (const { start, end } of visibleRanges) {
    const last = Math.min(end.line + MARGIN_LINES, document.lineCount - 1);
    for (let line = Math.max(start.line - MARGIN_LINES, 0); line <= last; line++) {
      const head = HEAD.exec(document.lineAt(line).text.slice(0, LONGEST_LINE));
      const isEdited = selections.some(({ active }) => active.line === line && isInside(active.character, head));
      if (head && !isEdited) ranges.push(...foldsIn(head).map(([from, to]) => new vscode.Range(line, from, line, to)));
    }
  }
  return ranges;
}

function isInside(column: number, head: RegExpExecArray | null): boolean {
  return head !== null && column > head[0].search(/\S/) && column <= (head.indices?.[2]?.[1] ?? 0);
}

/** All of a label is folded, and of a result all but the end of its last part. */
function foldsIn(head: RegExpExecArray): [number, number][] {
  const [label, results = [0, 0]] = [head.indices?.[1], head.indices?.[2]];
  const folds: [number, number][] = label && label[1] - label[0] > LONGEST_LABEL ? [label] : [];
  for (const { 0: written, index } of (head[2] ?? "").matchAll(new RegExp(NAME, "g"))) {
    if (written.length <= LONGEST_NAME || !written.startsWith('"')) continue;
    const [name, start] = [written.slice(1, -1), results[0] + index + 1];
    const stem = name.replace(SUFFIX, "");
    const hidden = Math.max(stem.lastIndexOf("/") + 1, stem.length - KEPT);
    if (hidden > 0) folds.push([start, start + hidden]);
    if (stem !== name) folds.push([start + stem.length, start + name.length]);
  }
  return folds;
}
