// Extraction as a command. VS Code's own menu of code actions is off in a read-only text, such as a binary model's.

import * as vscode from "vscode";
import { type CodeAction, CodeActionResolveRequest, CreateFile } from "vscode-languageclient/node";
import { fromServer } from "./documents";
import type { Server } from "./server";

export async function extract(server: Server, { document, selection }: vscode.TextEditor, kind: string): Promise<void> {
  const client = await server.client();
  const offered = await server.request<CodeAction[] | null>("textDocument/codeAction", document.uri, {
    range: client.code2ProtocolConverter.asRange(selection),
    context: { diagnostics: [], only: [kind] },
  });
  if (!offered?.length) throw new Error("Select the nodes to extract, or put the cursor on one.");
  const items = offered.map((action) => ({ label: action.title, action }));
  const chosen = items.length === 1 ? items[0] : await vscode.window.showQuickPick(items, { title: "Extract" });
  if (!chosen) return;
  const { edit, command } = await client.sendRequest(CodeActionResolveRequest.type, chosen.action);
  if (!edit || !(await vscode.workspace.applyEdit(await client.protocol2CodeConverter.asWorkspaceEdit(edit)))) {
    throw new Error("The edit could not be made. The text may have changed; try again.");
  }
  for (const change of edit.documentChanges ?? []) {
    if (CreateFile.is(change) && change.uri.startsWith("file:")) {
      await (await vscode.workspace.openTextDocument(fromServer(change.uri))).save();
    }
  }
  if (command) await vscode.commands.executeCommand(command.command, ...((command.arguments ?? []) as unknown[]));
}
