// After a step, the model as it was beside the model as it is now.

import path from "node:path";
import * as vscode from "vscode";
import { MessageType } from "vscode-languageclient/node";
import { fromServer } from "./documents";
import { plain, showError } from "./messages";
import type { Server, StepDiff } from "./server";

const SCHEME = "onnx-before";
const OFFERS = new Map([
  ["Show in the Graph", "onnx.showChange"],
  ["Take Another Step…", "onnx.change"],
]);

export function registerStepDiffs(server: Server): vscode.Disposable[] {
  const texts = new Map<string, string>();
  let steps = 0;

  async function show({ uri, name, before }: StepDiff): Promise<void> {
    const model = fromServer(uri);
    const earlier = vscode.Uri.from({ scheme: SCHEME, path: `/${++steps}/${name} (before).onnxtxt` });
    const beside = vscode.window.visibleTextEditors.find(({ document }) => document.languageId === "onnxtxt");
    const stale = vscode.window.tabGroups.all
      .flatMap(({ tabs }) => tabs)
      .filter(
        ({ input, isDirty }) =>
          input instanceof vscode.TabInputTextDiff && input.original.scheme === SCHEME && !isDirty,
      );
    texts.set(earlier.toString(), before);
    const title = `${name} (before) ↔ ${path.posix.basename(model.path)}`;
    const options = { viewColumn: beside?.viewColumn, preview: false };
    await vscode.commands.executeCommand("vscode.diff", earlier, model, title, options);
    await vscode.window.tabGroups.close(stale, true);
  }

  /** Only a message with a button is shown at its full length. */
  async function report({ message, type }: StepDiff): Promise<void> {
    const tell = type === MessageType.Info ? vscode.window.showInformationMessage : vscode.window.showWarningMessage;
    const chosen = await tell(plain(message), ...OFFERS.keys());
    if (chosen) await vscode.commands.executeCommand(OFFERS.get(chosen) ?? "");
  }

  return [
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      provideTextDocumentContent: (uri) => texts.get(uri.toString()) ?? "",
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => texts.delete(uri.toString())),
    server.onDidStep((diff) => void Promise.all([show(diff), report(diff)]).catch(showError)),
  ];
}
