// Code actions as a menu of our own. VS Code's is off in a read-only text, and the graph has none.

import * as vscode from "vscode";
import { fileOf, SECTION } from "./documents";
import { withoutIcons } from "./questions";
import type { Server } from "./server";

/** They are those of the selection, or else of a block's `box` in the graph. */
export async function chooseAction(server: Server, editor: vscode.TextEditor, box?: string): Promise<void> {
  const { uri } = editor.document;
  const range = (await server.client()).code2ProtocolConverter.asRange(editor.selection);
  const size = vscode.workspace.getConfiguration(SECTION, fileOf(uri)).get("graph.size");
  const commands = await server.request<vscode.Command[] | null>("onnx/actions", uri, { range, box, size });
  if (!commands?.length) throw new Error("There is no action here.");
  const items = commands.map((command) => ({ label: withoutIcons(command.title), command }));
  const chosen = (await vscode.window.showQuickPick(items, { title: "Actions" }))?.command;
  if (chosen) await vscode.commands.executeCommand(chosen.command, ...((chosen.arguments ?? []) as unknown[]));
}
