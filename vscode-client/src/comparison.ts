// Choosing a reference, and the side-by-side diff with it.

import path from "node:path";
import * as vscode from "vscode";
import { askForFile } from "./dialogs";
import type { Server } from "./server";

const SCHEME = "onnx-reference";
const REFRESH_MILLISECONDS = 500;
const FILTERS = {
  "Models, or Python that builds one": ["onnx", "onnxtxt", "onnxtext", "json", "textproto", "pbtxt", "py"],
  "All files": ["*"],
};

interface AlignedReference {
  reference: string;
  text: string;
}

export class Comparison implements vscode.TextDocumentContentProvider, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;
  /** By the URI of each aligned reference that is open. Its query is the model's URI. */
  private readonly texts = new Map<string, string>();
  private readonly listeners: { dispose(): unknown }[];
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly server: Server) {
    const later = () => {
      clearTimeout(this.timer);
      if (this.texts.size) this.timer = setTimeout(() => void this.refresh(), REFRESH_MILLISECONDS);
    };
    this.listeners = [
      this.changed,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      vscode.workspace.onDidChangeTextDocument(later),
      vscode.languages.onDidChangeDiagnostics(later),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.texts.delete(uri.toString())),
    ];
  }

  provideTextDocumentContent(uri: vscode.Uri): string | undefined {
    return this.texts.get(uri.toString());
  }

  /** Returns whether the user chose one. */
  async chooseReference(model: vscode.Uri, compare?: "numbers"): Promise<boolean> {
    const file = await askForFile(model, "Choose the reference", FILTERS);
    if (!file) return false;
    let reference = file.fsPath;
    if (reference.endsWith(".py")) {
      const prompt = "The function that returns the PyTorch module, its sample args and its kwargs";
      const name = await vscode.window.showInputBox({ prompt, value: "build" });
      if (!name) return false;
      reference += `:${name}`;
    }
    await this.server.execute("setReference", model, { path: reference, compare });
    if (file.path.endsWith(".py")) await this.server.execute("exportReference", model);
    return true;
  }

  async compare(model: vscode.Uri): Promise<void> {
    let aligned = await this.aligned(model);
    if (!aligned && (await this.chooseReference(model))) aligned = await this.aligned(model);
    if (!aligned) return;
    const name = path.posix.basename(vscode.Uri.parse(aligned.reference).path);
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${name} (aligned).onnxtxt`, query: model.toString() });
    this.update(uri, aligned.text);
    await vscode.commands.executeCommand(
      "vscode.diff",
      uri,
      model,
      `${name} (aligned) ↔ ${path.posix.basename(model.path)}`,
    );
  }

  async compareNumbers(model: vscode.Uri): Promise<void> {
    const reference = await this.server.request<string | null>("onnx/reference", model);
    if (reference || (await this.chooseReference(model, "numbers"))) await this.server.execute("compareNumbers", model);
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(...this.listeners).dispose();
  }

  private aligned(model: vscode.Uri): Promise<AlignedReference | null> {
    return this.server.request("onnx/alignedReference", model);
  }

  private update(uri: vscode.Uri, text: string): void {
    if (this.texts.get(uri.toString()) === text) return;
    this.texts.set(uri.toString(), text);
    this.changed.fire(uri);
  }

  private async refresh(): Promise<void> {
    if (!(await this.server.runningClient())) return;
    for (const { document } of vscode.window.visibleTextEditors) {
      if (document.uri.scheme !== SCHEME) continue;
      // Half-typed text cannot be aligned, and then the last alignment stays.
      const aligned = await this.aligned(vscode.Uri.parse(document.uri.query)).catch(() => null);
      if (aligned) this.update(document.uri, aligned.text);
    }
  }
}
