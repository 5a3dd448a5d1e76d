// A live diff between a model and its reference, and the choice of that reference.

import path from "node:path";
import * as vscode from "vscode";
import { askForFile } from "./dialogs";
import { BINARY_SCHEME, fileOf } from "./documents";
import { showError } from "./messages";
import { ReadOnlyFiles } from "./readOnlyFiles";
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

/** A file system, since VS Code restores no other kind of document after a reload. A URI's query is its model's. */
export class Comparison extends ReadOnlyFiles implements vscode.Disposable {
  private readonly texts = new Map<string, { text: string; mtime: number }>();
  private readonly listeners: { dispose(): unknown }[];
  private beforeRename: ReturnType<typeof diffTabs> = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly server: Server) {
    super();
    const later = () => {
      clearTimeout(this.timer);
      if (diffTabs().length) this.timer = setTimeout(() => void this.refresh(), REFRESH_MILLISECONDS);
    };
    this.listeners = [
      vscode.workspace.registerFileSystemProvider(SCHEME, this, { isReadonly: true, isCaseSensitive: true }),
      vscode.workspace.onDidChangeTextDocument(later),
      vscode.languages.onDidChangeDiagnostics(later),
      vscode.window.onDidChangeVisibleTextEditors(later),
      server.onDidStart(later),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.texts.delete(uri.toString())),
      // By the time that a file has its new name, VS Code may have closed the diff.
      vscode.workspace.onWillRenameFiles(() => (this.beforeRename = diffTabs())),
      vscode.workspace.onDidRenameFiles(({ files }) => {
        for (const { oldUri, newUri } of files) this.followRename(oldUri, newUri).catch(showError);
      }),
    ];
  }

  /** After a reload it is empty until the server has the model. */
  readFile(uri: vscode.Uri): Uint8Array {
    return Buffer.from(this.texts.get(uri.toString())?.text ?? "");
  }

  stat(uri: vscode.Uri): vscode.FileStat {
    const { text = "", mtime = 0 } = this.texts.get(uri.toString()) ?? {};
    return { type: vscode.FileType.File, ctime: 0, mtime, size: text.length };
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

  async compare(model: vscode.Uri, viewColumn?: vscode.ViewColumn): Promise<void> {
    let aligned = await this.aligned(model);
    if (!aligned && (await this.chooseReference(model))) aligned = await this.aligned(model);
    if (!aligned) return;
    const name = path.posix.basename(vscode.Uri.parse(aligned.reference).path);
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${name} (aligned).onnxtxt`, query: model.toString() });
    const title = `${name} (aligned) ↔ ${path.posix.basename(model.path)}`;
    this.update(uri, aligned.text);
    await vscode.commands.executeCommand("vscode.diff", uri, model, title, { viewColumn, preview: false });
    await this.server.execute("compare", model);
  }

  async compareNumbers(model: vscode.Uri): Promise<void> {
    await this.server.untilOpen(model);
    const reference = await this.server.request<string | null>("onnx/reference", model);
    if (reference || (await this.chooseReference(model, "numbers"))) await this.server.execute("compareNumbers", model);
  }

  async compareGraphs(model: vscode.Uri): Promise<void> {
    await this.server.untilOpen(model);
    const reference = await this.server.request<string | null>("onnx/reference", model);
    if (reference || (await this.chooseReference(model))) await this.server.execute("compareGraphs", model);
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(...this.listeners).dispose();
  }

  private async aligned(model: vscode.Uri): Promise<AlignedReference | null> {
    await this.server.untilOpen(model);
    return this.server.request("onnx/alignedReference", model);
  }

  private update(uri: vscode.Uri, text: string): void {
    if (this.texts.get(uri.toString())?.text === text) return;
    this.texts.set(uri.toString(), { text, mtime: Date.now() });
    this.changed.fire([{ type: vscode.FileChangeType.Changed, uri }]);
  }

  private async refresh(): Promise<void> {
    if (!(await this.server.runningClient())) return;
    for (const { tab, original, modified } of diffTabs().filter(({ tab }) => tab.isActive)) {
      // Half-typed text cannot be aligned, and then the last alignment stays.
      const aligned = await this.aligned(modified).catch(() => undefined);
      if (aligned) this.update(original, aligned.text);
      else if (aligned === null) {
        await vscode.window.showTextDocument(modified, { viewColumn: tab.group.viewColumn, preview: false });
        await close(modified);
      }
    }
  }

  private async followRename(from: vscode.Uri, to: vscode.Uri): Promise<void> {
    for (const { tab, modified } of this.beforeRename.filter(
      ({ modified }) => fileOf(modified).fsPath === from.fsPath,
    )) {
      const { viewColumn } = tab.group;
      const model = modified.scheme === BINARY_SCHEME ? to.with({ scheme: BINARY_SCHEME }) : to;
      await vscode.window.showTextDocument(model, { viewColumn });
      await close(modified);
      if (await this.aligned(model)) await this.compare(model, viewColumn);
    }
  }
}

function diffTabs(): { tab: vscode.Tab; original: vscode.Uri; modified: vscode.Uri }[] {
  return vscode.window.tabGroups.all
    .flatMap(({ tabs }) => tabs)
    .flatMap((tab) => {
      const { input } = tab;
      const isOurs = input instanceof vscode.TabInputTextDiff && input.original.scheme === SCHEME;
      return isOurs ? [{ tab, original: input.original, modified: input.modified }] : [];
    });
}

async function close(model: vscode.Uri): Promise<void> {
  const tabs = diffTabs().filter(({ modified }) => modified.toString() === model.toString());
  await vscode.window.tabGroups.close(tabs.map(({ tab }) => tab));
}
