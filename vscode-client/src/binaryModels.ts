// A binary `.onnx` opens as read-only text that the server prints.

import path from "node:path";
import * as vscode from "vscode";
import { BINARY_SCHEME, fileOf, LANGUAGE, toServer } from "./documents";
import { messageOf, showError } from "./messages";
import { ReadOnlyFiles } from "./readOnlyFiles";
import type { Server } from "./server";

export function registerBinaryModels(server: Server, texts: ModelTexts): vscode.Disposable[] {
  const isReadonly = new vscode.MarkdownString(
    "This is a view of a binary model. [Make an editable copy](command:onnx.makeEditableCopy)",
  );
  isReadonly.isTrusted = { enabledCommands: ["onnx.makeEditableCopy"] };
  vscode.workspace.textDocuments.forEach(setLanguage);
  return [
    server.onDidChangeModel((uri) => {
      texts.reload(uri);
    }),
    vscode.workspace.registerFileSystemProvider(BINARY_SCHEME, texts, {
      isReadonly,
      isCaseSensitive: process.platform === "linux",
    }),
    vscode.workspace.onDidOpenTextDocument(setLanguage),
    vscode.workspace.onDidRenameFiles(({ files }) => {
      for (const { oldUri, newUri } of files) followRename(oldUri, newUri).catch(showError);
    }),
    vscode.window.registerCustomEditorProvider("onnx.binaryModel", redirection),
  ];
}

async function followRename(from: vscode.Uri, to: vscode.Uri): Promise<void> {
  const isView = ({ input }: vscode.Tab) =>
    input instanceof vscode.TabInputText && input.uri.toString() === from.with({ scheme: BINARY_SCHEME }).toString();
  for (const { viewColumn, tabs } of vscode.window.tabGroups.all) {
    if (!tabs.some(isView)) continue;
    await vscode.commands.executeCommand("vscode.open", to, { viewColumn, preview: false });
    await vscode.window.tabGroups.close(vscode.window.tabGroups.all.flatMap((group) => group.tabs.filter(isView)));
  }
}

function setLanguage(document: vscode.TextDocument): void {
  if (document.uri.scheme === BINARY_SCHEME && document.languageId !== LANGUAGE) {
    void vscode.languages.setTextDocumentLanguage(document, LANGUAGE);
  }
}

/** Only a custom editor can claim a binary file. This one hands over to a text editor and closes. */
const redirection: vscode.CustomReadonlyEditorProvider = {
  openCustomDocument: (uri) => ({ uri, dispose: () => undefined }),
  resolveCustomEditor({ uri }, panel) {
    const handOver = async () => {
      const options = { viewColumn: panel.viewColumn, preview: false };
      await vscode.commands.executeCommand("vscode.open", uri.with({ scheme: BINARY_SCHEME }), options);
      panel.dispose();
    };
    // Not before this editor has finished opening, or VS Code reports that it failed to.
    setTimeout(() => void handOver());
  },
};

export class ModelTexts extends ReadOnlyFiles {
  private readonly reloads = new Map<string, number>();
  private readonly withRealNames = new Set<string>();
  private readonly unreadable = new Set<string>();

  constructor(private readonly server: Server) {
    super();
  }

  /** Between the text for reading and the lossless one. The cursor stays on its word. */
  async toggleNames(editor: vscode.TextEditor): Promise<void> {
    const { document, selection } = editor;
    if (document.uri.scheme !== BINARY_SCHEME) throw new Error("This text has the real names already.");
    const position = { line: selection.active.line, character: selection.active.character };
    const found = await this.server.request<typeof position | null>("onnx/counterpart", document.uri, { position });
    if (!this.withRealNames.delete(document.uri.toString())) this.withRealNames.add(document.uri.toString());
    const listener = vscode.workspace.onDidChangeTextDocument((event) => {
      if (event.document !== document) return;
      listener.dispose();
      if (!found) return;
      editor.selection = new vscode.Selection(found.line, found.character, found.line, found.character);
      editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenter);
    });
    this.reload(document.uri);
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    if (!/\.onnx$/i.test(uri.path)) return vscode.workspace.fs.readFile(fileOf(uri));
    try {
      const client = await this.server.client();
      const method = this.withRealNames.has(uri.toString()) ? "onnx/modelText" : "onnx/readingText";
      const { text } = await client.sendRequest<{ text: string }>(method, { uri: toServer(uri) });
      this.setReadable(uri, true);
      return Buffer.from(text);
    } catch (error) {
      this.setReadable(uri, false);
      // VS Code shows a failure here as "unexpected error", or keeps the old text.
      return Buffer.from(`# ${messageOf(error).replace(/\s+/g, " ")}\n`);
    }
  }

  /** The commands that run a model are disabled for the paths in this context key. */
  private setReadable({ path }: vscode.Uri, isReadable: boolean): void {
    if (isReadable) this.unreadable.delete(path);
    else this.unreadable.add(path);
    void vscode.commands.executeCommand("setContext", "onnx.unreadableModels", [...this.unreadable]);
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const stat = await vscode.workspace.fs.stat(fileOf(uri)).then(undefined, (error: unknown) => {
      // An open view outlives its file, to say that it is gone. Otherwise VS Code would keep the old text.
      if (!vscode.workspace.textDocuments.some((open) => open.uri.toString() === uri.toString())) throw error;
      return { type: vscode.FileType.File, ctime: 0, mtime: 0 };
    });
    // The weights are left out of the text, so their size must not make VS Code refuse to open it.
    return { ...stat, size: 0, mtime: Math.max(stat.mtime, this.reloads.get(uri.toString()) ?? 0) };
  }

  /** VS Code reads a file again only if its time is later, which a copy or a deletion need not make it. */
  reload(uri: vscode.Uri): void {
    this.reloads.set(uri.toString(), Date.now());
    this.changed.fire([{ type: vscode.FileChangeType.Changed, uri }]);
  }

  override async readDirectory(uri: vscode.Uri): Promise<[string, vscode.FileType][]> {
    const entries = await vscode.workspace.fs.readDirectory(fileOf(uri));
    return entries.filter(([name, type]) => type & vscode.FileType.Directory || /\.onnx$/i.test(name));
  }

  override watch = (uri: vscode.Uri): vscode.Disposable => {
    const folder = vscode.Uri.file(path.dirname(fileOf(uri).fsPath));
    const watcher = vscode.workspace.createFileSystemWatcher(new vscode.RelativePattern(folder, "*"));
    const report = (file: vscode.Uri) => {
      if (file.fsPath === fileOf(uri).fsPath) this.reload(uri);
    };
    watcher.onDidChange(report);
    watcher.onDidCreate(report);
    watcher.onDidDelete(report);
    return watcher;
  };
}
