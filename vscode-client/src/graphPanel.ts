// The graph view's panel: it follows the active model's text and cursor, and moves that cursor on a click.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { askWhereToSave } from "./dialogs";
import { fileOf, isModel, SECTION, toServer } from "./documents";
import { messageOf, showError } from "./messages";
import type { Cause, FromView, Picture, ToView } from "./picture";
import type { Server } from "./server";

const VIEW_TYPE = "onnx.graph";
const DELAYS: Record<Cause, number> = { cursor: 40, content: 250, document: 0 };
const WEIGHTS: Cause[] = ["cursor", "content", "document"];

export class GraphPanel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  private editor: vscode.TextEditor | undefined;
  private pending: Cause | undefined;
  private timer: NodeJS.Timeout | undefined;
  private requests = 0;
  private readonly listeners: vscode.Disposable[];

  constructor(
    private readonly server: Server,
    private readonly extensionUri: vscode.Uri,
  ) {
    const isShown = (uri: vscode.Uri) => uri.toString() === this.editor?.document.uri.toString();
    this.listeners = [
      vscode.window.onDidChangeActiveTextEditor((editor) => {
        if (this.panel && editor && isModel(editor.document)) this.follow(editor);
      }),
      vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
        if (textEditor === this.editor) this.schedule("cursor");
      }),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (isShown(document.uri)) this.schedule("content");
      }),
      vscode.languages.onDidChangeDiagnostics(({ uris }) => {
        if (uris.some(isShown)) this.schedule("content");
      }),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (event.affectsConfiguration(SECTION)) this.schedule("content");
      }),
      server.onDidCompareNumbers(({ model, line }) => {
        this.showNumbers(model, line);
      }),
      server.onDidStart(() => {
        this.schedule("content");
      }),
    ];
  }

  show(editor: vscode.TextEditor): void {
    this.panel?.reveal(undefined, true);
    this.panel ??= this.create();
    this.follow(editor);
  }

  /** After a comparison of numbers: with the verdict, and at the chief suspect. */
  private showNumbers(model: vscode.Uri, line: number | null | undefined): void {
    const editor = vscode.window.visibleTextEditors.find(({ document }) => toServer(document.uri) === toServer(model));
    if (!editor) return;
    if (line) {
      const start = new vscode.Position(line - 1, editor.document.lineAt(line - 1).firstNonWhitespaceCharacterIndex);
      editor.selection = new vscode.Selection(start, start);
      editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenter);
    }
    this.show(editor);
    this.schedule("document");
  }

  exportSvg(): void {
    if (!this.panel?.visible) throw new Error("Show the graph first.");
    this.post({ kind: "export" });
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.panel?.dispose();
    vscode.Disposable.from(...this.listeners).dispose();
  }

  private create(): vscode.WebviewPanel {
    const assets = vscode.Uri.joinPath(this.extensionUri, "dist", "webview");
    const panel = vscode.window.createWebviewPanel(
      VIEW_TYPE,
      "Graph",
      { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
      { enableScripts: true, enableForms: false, localResourceRoots: [assets] },
    );
    panel.webview.html = page(panel.webview, assets);
    panel.webview.onDidReceiveMessage((message: FromView) => this.receive(message).catch(showError));
    panel.onDidDispose(() => (this.panel = this.editor = undefined));
    return panel;
  }

  private follow(editor: vscode.TextEditor): void {
    const cause = editor.document === this.editor?.document ? "cursor" : "document";
    this.editor = editor;
    if (this.panel) this.panel.title = `Graph of ${editor.document.uri.path.split("/").at(-1) ?? ""}`;
    this.schedule(cause);
  }

  private schedule(cause: Cause): void {
    if (!this.panel?.visible) return; // it says "ready" when it is shown again
    const weightiest = this.pending && WEIGHTS.indexOf(this.pending) > WEIGHTS.indexOf(cause) ? this.pending : cause;
    const request = ++this.requests;
    this.pending = weightiest;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      void this.fetch(weightiest).then((message) => {
        if (request !== this.requests) return;
        this.pending = undefined;
        this.post(message);
      });
    }, DELAYS[weightiest]);
  }

  private async fetch(cause: Cause): Promise<ToView> {
    if (!this.editor || this.editor.document.isClosed)
      return { kind: "notice", text: "Open a model to see its graph." };
    const { document, selection } = this.editor;
    if (!(await this.server.runningClient())) return { kind: "notice", text: "The onnx-lsp server is not running." };
    try {
      const picture = await this.server.request<Picture | null>("onnx/graph", document.uri, {
        position: { line: selection.active.line, character: selection.active.character },
        size: vscode.workspace.getConfiguration(SECTION, fileOf(document.uri)).get("graph.size"),
      });
      return picture ? { kind: "picture", picture, cause } : { kind: "notice", text: "There is no graph here." };
    } catch (error) {
      return { kind: "notice", text: messageOf(error) };
    }
  }

  private post(message: ToView): void {
    void this.panel?.webview.postMessage(message);
  }

  private async receive(message: FromView): Promise<void> {
    if (message.kind === "ready") this.schedule("document");
    if (!this.editor) return;
    const { document, viewColumn } = this.editor;
    if (message.kind === "reveal") {
      const position = new vscode.Position(message.position.line, message.position.character);
      const selection = new vscode.Range(position, position);
      this.follow(
        await vscode.window.showTextDocument(document, { viewColumn, selection, preserveFocus: !message.takeFocus }),
      );
    }
    if (message.kind === "svg") {
      const target = await askWhereToSave(document.uri, ".svg", { SVG: ["svg"] });
      if (target) await vscode.workspace.fs.writeFile(target, Buffer.from(message.svg));
    }
  }
}

function page(webview: vscode.Webview, assets: vscode.Uri): string {
  const nonce = randomUUID();
  const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  return `<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'">
  <link rel="stylesheet" href="${asset("style.css")}">
  <title>Graph</title>
</head>
<body>
  <section id="numbers" aria-label="The comparison of numbers"></section>
  <header>
    <nav id="path" aria-label="Enclosing graphs"></nav>
    <span id="count"></span>
    <button id="zoom-out" title="Zoom out" aria-label="Zoom out">−</button>
    <button id="zoom-in" title="Zoom in" aria-label="Zoom in">+</button>
    <button id="fit" title="Show the whole picture">Fit</button>
    <button id="export" title="Export the picture as SVG">SVG</button>
  </header>
  <p id="notice" role="status"></p>
  <svg id="canvas" aria-label="The model's graph"><g id="viewport"></g></svg>
  <script nonce="${nonce}" src="${asset("main.js")}"></script>
</body>
</html>`;
}
