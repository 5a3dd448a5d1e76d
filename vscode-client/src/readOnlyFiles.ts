// What our file systems share: texts that the server makes, and nobody writes.

import * as vscode from "vscode";

export abstract class ReadOnlyFiles implements vscode.FileSystemProvider {
  protected readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changed.event;

  abstract readFile(uri: vscode.Uri): Uint8Array | Promise<Uint8Array>;
  abstract stat(uri: vscode.Uri): vscode.FileStat | Promise<vscode.FileStat>;

  readDirectory(uri: vscode.Uri): Promise<[string, vscode.FileType][]> {
    throw vscode.FileSystemError.FileNotADirectory(uri);
  }

  watch: vscode.FileSystemProvider["watch"] = () => vscode.Disposable.from();
  writeFile = refuse;
  createDirectory = refuse;
  delete = refuse;
  rename = refuse;
}

function refuse(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
