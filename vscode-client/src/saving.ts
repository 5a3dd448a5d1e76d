// File > Save As. VS Code would write a model's text under any name, and leave its weights behind.

import path from "node:path";
import * as vscode from "vscode";
import { askWhereToSave, freeName } from "./dialogs";
import { fileOf, fromServer, isModel, LANGUAGE, toServer } from "./documents";
import { showError } from "./messages";
import type { Server } from "./server";

const MODEL_SUFFIX = /\.(?:onnxte?xt|onnx|pb|(?:onnx)?json|textproto|txtpb|pbtxt|prototxt)$/i;
const BINARY_SUFFIX = /\.(?:onnx|pb)$/i;

export function registerSaving(server: Server): vscode.Disposable[] {
  // An extension cannot veto a save. It can stand in for the command, which it does only while a model is active.
  let standIn: vscode.Disposable | undefined;
  const follow = () => {
    const document = vscode.window.activeTextEditor?.document;
    standIn?.dispose();
    standIn = undefined;
    if (document && isModel(document) && !document.isUntitled) {
      const save = () => saveAs(server, document).catch(showError);
      standIn = vscode.commands.registerCommand("workbench.action.files.saveAs", save);
    }
  };
  follow();
  return [
    vscode.window.onDidChangeActiveTextEditor(follow),
    vscode.workspace.onDidOpenTextDocument(follow), // also when the language changes
    vscode.workspace.onDidSaveTextDocument((document) => void convertStrayText(server, document).catch(showError)),
    new vscode.Disposable(() => void standIn?.dispose()),
  ];
}

async function saveAs(server: Server, document: vscode.TextDocument): Promise<void> {
  const target = await askWhereToSave(document.uri, path.posix.extname(document.uri.path));
  if (!target) return;
  if (document.uri.scheme === "file" && target.toString() === fileOf(document.uri).toString()) {
    await document.save();
  } else if (MODEL_SUFFIX.test(target.path)) {
    const saved = await server.execute<string>("saveAs", document.uri, { target: toServer(target) });
    if (saved) await vscode.commands.executeCommand("vscode.open", fromServer(saved));
  } else {
    await vscode.workspace.fs.writeFile(target, Buffer.from(document.getText()));
  }
}

/** The first save of an untitled text goes past the command. If it got a binary's name, the text moves aside. */
async function convertStrayText(server: Server, document: vscode.TextDocument): Promise<void> {
  const { uri } = document;
  const isModelText = document.languageId === LANGUAGE || document.getText().includes("=>");
  if (uri.scheme !== "file" || !BINARY_SUFFIX.test(uri.path) || !isModelText || document.getText().includes("\0"))
    return;
  const text = await freeName(uri, ".onnxtxt");
  await vscode.workspace.fs.rename(uri, text);
  await server.execute("saveAs", text, { target: toServer(uri) });
  await vscode.commands.executeCommand("vscode.open", text);
}
