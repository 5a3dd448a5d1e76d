// Code actions as a menu of our own, since VS Code's is off in a read-only text.

import * as vscode from "vscode";
import { withoutIcons } from "./questions";
import type { Server } from "./server";

export async function chooseAction(server: Server, editor: vscode.TextEditor): Promise<void> {
  const range = (await server.client()).code2ProtocolConverter.asRange(editor.selection);
  const commands = await server.request<vscode.Command[] | null>("onnx/actions", editor.document.uri, { range });
  if (!commands?.length) throw new Error("There is no action here.");
  const items = commands.map((command) => ({ label: withoutIcons(command.title), command }));
  await runAction((await vscode.window.showQuickPick(items, { title: "Actions" }))?.command);
}

export async function runAction(chosen: vscode.Command | undefined): Promise<void> {
  if (chosen) await vscode.commands.executeCommand(chosen.command, ...((chosen.arguments ?? []) as unknown[]));
}
