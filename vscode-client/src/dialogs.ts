// File dialogs that start beside a model.

import { homedir } from "node:os";
import path from "node:path";
import { Uri, window, workspace } from "vscode";
import { fileOf } from "./documents";

type Filters = Record<string, string[]>;

function folderOf(model: Uri): Uri {
  if (fileOf(model).scheme === "file") return Uri.joinPath(fileOf(model), "..");
  return workspace.workspaceFolders?.[0]?.uri ?? Uri.file(homedir());
}

/** A name that no file has, so that accepting it replaces nothing. */
export async function freeName(model: Uri, ending: string): Promise<Uri> {
  const stem = path.posix.parse(model.path).name;
  for (let number = 1; ; number++) {
    const uri = Uri.joinPath(folderOf(model), `${stem}${number > 1 ? `_${number}` : ""}${ending}`);
    try {
      await workspace.fs.stat(uri);
    } catch {
      return uri;
    }
  }
}

export async function askWhereToSave(model: Uri, ending: string, filters?: Filters): Promise<Uri | undefined> {
  const defaultUri = await freeName(model, ending);
  return window.showSaveDialog({ defaultUri, filters, title: "Save as" });
}

export async function askForFile(model: Uri, title: string, filters: Filters): Promise<Uri | undefined> {
  return (await window.showOpenDialog({ defaultUri: folderOf(model), title, filters }))?.[0];
}
