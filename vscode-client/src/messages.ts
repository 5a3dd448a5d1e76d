import { window } from "vscode";

/** VS Code turns `[text](command:…)` in a notification into a link, and messages hold users' names and paths. */
export function plain(text: string): string {
  return text.replaceAll("](", "] (");
}

export function messageOf(error: unknown): string {
  return plain(error instanceof Error ? error.message : String(error));
}

export function showError(error: unknown): void {
  void window.showErrorMessage(messageOf(error));
}
