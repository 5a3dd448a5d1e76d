// The graph view's panel: it follows the active model's text and cursor, and moves that cursor on a click.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Cause, FromView, Question, ToView } from "../../onnx_lsp/viewer/types";
import { runAction } from "./actions";
import { askWhereToSave } from "./dialogs";
import { fileOf, isModel, SECTION, toServer } from "./documents";
import { messageOf, showError } from "./messages";
import type { Server } from "./server";

const VIEW_TYPE = "onnx.graph";
const DELAYS: Record<Cause, number> = { reveal: 40, cursor: 40, content: 250, document: 0 };
const WEIGHTS: Cause[] = ["reveal", "cursor", "content", "document"];

export class GraphPanel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  private editor: vscode.TextEditor | undefined;
  private revealed: vscode.Position | undefined;
  private pending: Cause | undefined;
  private hasCursorMoved = false; // since the last message, whatever cause is pending
  private timer: NodeJS.Timeout | undefined;
  private actions: vscode.Command[] = []; // of the last menu
  private moving = Promise.resolve();
  private readonly listeners: vscode.Disposable[];

  constructor(
    private readonly server: Server,
    private readonly extensionUri: vscode.Uri,
  ) {
    const isShown = (uri: vscode.Uri) => uri.toString() === this.editor?.document.uri.toString();
    const followActive = () => {
      const editor = vscode.window.activeTextEditor;
      if (this.panel && editor && editor !== this.editor && isModel(editor.document)) this.follow(editor);
      else if (!this.editor) this.followVisible("");
    };
    this.listeners = [
      vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
        deserializeWebviewPanel: (panel, model: unknown) => {
          this.adopt(panel);
          this.followVisible(String(model));
          return Promise.resolve();
        },
      }),
      vscode.window.onDidChangeActiveTextEditor(followActive),
      vscode.workspace.onDidOpenTextDocument(followActive), // a binary model's view gets its language late
      vscode.window.onDidChangeVisibleTextEditors((visible) => {
        if (!this.editor || !visible.includes(this.editor)) this.followVisible(String(this.editor?.document.uri));
      }),
      vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
        if (textEditor === this.editor) this.schedule(this.causeOfMove());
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
      server.onDidOutdateResults(() => {
        this.schedule("content");
      }),
      server.onDidChangeVerdicts(() => {
        this.schedule("content"); // a run has ended, and the panel can show its values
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
    const where = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    if (!this.panel) this.adopt(vscode.window.createWebviewPanel(VIEW_TYPE, "Graph", where));
    this.follow(editor);
  }

  /** After a comparison of numbers: with the verdict, and the text at the chief suspect. */
  private showNumbers(model: vscode.Uri, line: number | null | undefined): void {
    const editor = vscode.window.visibleTextEditors.find(({ document }) => toServer(document.uri) === toServer(model));
    if (!editor) return;
    if (line) {
      this.revealed = new vscode.Position(line - 1, editor.document.lineAt(line - 1).firstNonWhitespaceCharacterIndex);
      editor.selection = new vscode.Selection(this.revealed, this.revealed);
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
    vscode.Disposable.from(...this.listeners).dispose();
  }

  private adopt(panel: vscode.WebviewPanel): void {
    const assets = vscode.Uri.joinPath(this.extensionUri, "dist", "webview");
    this.panel?.dispose();
    this.panel = panel;
    panel.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
    panel.webview.html = page(panel.webview, assets);
    panel.webview.onDidReceiveMessage((message: FromView) => this.receive(message).catch(showError));
    panel.onDidDispose(() => (this.panel = this.editor = undefined));
  }

  /** When its editor has gone, as after a rename or a reload: that model's other editor, or else any model's. */
  private followVisible(model: string): void {
    const models = vscode.window.visibleTextEditors.filter(({ document }) => isModel(document));
    const editor = models.find(({ document }) => document.uri.toString() === model) ?? models[0];
    if (this.panel && editor) this.follow(editor);
  }

  private follow(editor: vscode.TextEditor): void {
    const cause = editor.document === this.editor?.document ? "reveal" : "document";
    this.editor = editor;
    if (this.panel) this.panel.title = `Graph of ${editor.document.uri.path.split("/").at(-1) ?? ""}`;
    this.schedule(cause);
  }

  private causeOfMove(): Cause {
    return this.revealed && this.editor?.selection.active.isEqual(this.revealed) ? "reveal" : "cursor";
  }

  private schedule(cause: Cause): void {
    if (!this.panel?.visible) return; // it says "ready" when it is shown again
    const weightiest = this.pending && WEIGHTS.indexOf(this.pending) > WEIGHTS.indexOf(cause) ? this.pending : cause;
    this.pending = weightiest;
    this.hasCursorMoved ||= cause === "cursor";
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      const { hasCursorMoved } = this;
      [this.pending, this.hasCursorMoved] = [undefined, false];
      this.post({ kind: "changed", cause: weightiest, hasCursorMoved, model: this.editor?.document.uri.toString() });
    }, DELAYS[weightiest]);
  }

  private async request<Result>(method: string, { document, selection }: vscode.TextEditor, params: object) {
    return this.server.request<Result | null>(method, document.uri, {
      position: { line: selection.active.line, character: selection.active.character },
      size: vscode.workspace.getConfiguration(SECTION, fileOf(document.uri)).get("graph.size"),
      ...params,
    });
  }

  private async answer(question: Question, params: object): Promise<unknown> {
    if (!this.editor || this.editor.document.isClosed) return "Open a model to see its graph.";
    if (!(await this.server.runningClient())) return "The onnx-lsp server is not running.";
    if (question !== "actions") return this.request(`onnx/${question}`, this.editor, params);
    this.actions = (await this.request<vscode.Command[]>("onnx/actions", this.editor, params)) ?? [];
    return this.actions.map(({ title }) => title);
  }

  private post(message: ToView): void {
    void this.panel?.webview.postMessage(message);
  }

  private async receive(message: FromView): Promise<void> {
    const { editor } = this;
    if (message.kind === "ready") this.schedule("document");
    if (message.kind === "question") {
      const result = await this.answer(message.question, message.params).catch(messageOf);
      // An edit has overtaken it, and another question follows.
      const isOvertaken = message.question === "overview" && this.pending && typeof result === "string";
      if (!isOvertaken) this.post({ kind: "answer", id: message.id, result });
    }
    if (!editor) return;
    if (message.kind === "reveal") {
      const position = new vscode.Position(message.position.line, message.position.character);
      this.revealed = message.follow ? undefined : position;
      // A double click is two moves, and only the second takes the focus.
      this.moving = this.moving.then(() => this.moveCursor(editor, position, message.takeFocus)).catch(showError);
      await this.moving;
      this.schedule(this.causeOfMove());
    }
    if (message.kind === "act") await runAction(this.actions[message.index]);
    if (message.kind === "svg") {
      const target = await askWhereToSave(editor.document.uri, ".svg", { SVG: ["svg"] });
      if (target) await vscode.workspace.fs.writeFile(target, Buffer.from(message.svg));
    }
  }

  private async moveCursor(editor: vscode.TextEditor, position: vscode.Position, takeFocus: boolean): Promise<void> {
    const selection = new vscode.Selection(position, position);
    // The side of a diff has no column, and showing its document would open a second tab.
    if (editor.viewColumn === undefined && vscode.window.visibleTextEditors.includes(editor)) {
      editor.selection = selection;
      editor.revealRange(selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
    } else {
      const options = { viewColumn: editor.viewColumn ?? vscode.ViewColumn.One, selection, preserveFocus: !takeFocus };
      this.follow(await vscode.window.showTextDocument(editor.document, options));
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
  <link rel="stylesheet" href="${asset("panel.css")}">
  <title>Graph</title>
</head>
<body>
  <script nonce="${nonce}" src="${asset("main.js")}"></script>
</body>
</html>`;
}
