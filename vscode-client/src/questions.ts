// The dialogs by which the server asks for a step's argument, a sample, or the file to write.

import * as vscode from "vscode";
import { askForFile } from "./dialogs";
import { fromServer } from "./documents";
import { plain } from "./messages";

export interface Question {
  uri: string;
  kind: "pick" | "pickMany" | "text" | "open" | "save";
  title: string;
  value?: string;
  choices?: { label: string; detail: string; picked?: boolean }[];
}

/** Null means that the user dismissed it. */
export async function answer({ uri, kind, title, value, choices = [] }: Question): Promise<string[] | string | null> {
  const items = choices.map(({ label, detail, picked }) => ({
    label: withoutIcons(label),
    description: withoutIcons(detail),
    picked,
    answer: label,
  }));
  const options = { title, matchOnDescription: true, ignoreFocusOut: true };
  switch (kind) {
    case "pick": {
      const chosen = await vscode.window.showQuickPick(items, options);
      return chosen ? [chosen.answer] : null;
    }
    case "pickMany": {
      const chosen = await vscode.window.showQuickPick(items, { ...options, canPickMany: true });
      return chosen?.map((item) => item.answer) ?? null;
    }
    case "text":
      return (await vscode.window.showInputBox({ prompt: plain(title), value, ignoreFocusOut: true })) ?? null;
    case "open":
      return (await askForFile(fromServer(uri), title, {}))?.toString() ?? null;
    case "save": {
      const defaultUri = vscode.Uri.parse(value ?? uri);
      return (await vscode.window.showSaveDialog({ title, defaultUri }))?.toString() ?? null;
    }
  }
}

/** VS Code would draw `$(name)` as an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", "\\$(");
}
