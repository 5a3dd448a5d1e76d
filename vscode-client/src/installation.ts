// Installing the server from the source that the extension carries. It is not on PyPI.

import { homedir } from "node:os";
import path from "node:path";
import * as vscode from "vscode";
import { programs, succeeds, type Surroundings } from "./discovery";
import { SECTION } from "./documents";
import { plain } from "./messages";
import { selectedPython } from "./python";

const IS_NEW_ENOUGH = ["-I", "-c", "import sys; sys.exit(sys.version_info < (3, 11))"];

export function surroundings(context: vscode.ExtensionContext): Surroundings {
  return {
    setting: vscode.workspace.getConfiguration(SECTION).get("server.path"),
    isTrusted: vscode.workspace.isTrusted,
    folders: (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath),
    searchPath: process.env.PATH ?? "",
    selectedPython,
    ownPython: path.join(ownEnvironment(context), process.platform === "win32" ? "Scripts/python.exe" : "bin/python"),
  };
}

/** One for each version, so that an updated extension never talks to an older server. */
function ownEnvironment(context: vscode.ExtensionContext): string {
  const { version } = context.extension.packageJSON as { version: string };
  return path.join(context.globalStorageUri.fsPath, `server-${version}`);
}

function source(context: vscode.ExtensionContext): string {
  return context.asAbsolutePath(path.join("dist", "server"));
}

export async function offerInstallation(context: vscode.ExtensionContext): Promise<void> {
  // Without the extra `runtime`: the user's environment may have onnxruntime-gpu, whose files it would overwrite.
  const command = `python -m pip install "${source(context)}"`;
  const choice = await vscode.window.showWarningMessage(
    plain(
      "The onnx-lsp server was not found. Install it into an environment of the extension's own, " +
        `or run this in yours (Python 3.11 or later): ${command}`,
    ),
    "Install",
    "Copy Command",
    "Set Path",
  );
  if (choice === "Install") await vscode.commands.executeCommand("onnx.installServer");
  if (choice === "Copy Command") await vscode.env.clipboard.writeText(command);
  if (choice === "Set Path") await openPathSetting();
}

export async function openPathSetting(): Promise<void> {
  await vscode.commands.executeCommand("workbench.action.openSettings", `${SECTION}.server.path`);
}

/** Once the folder is trusted, the server is looked for again, and the installation is offered if there is none. */
export async function offerTrust(): Promise<void> {
  const choice = await vscode.window.showWarningMessage(
    "Installing the server runs a task, and Restricted Mode allows none. Trust the folder, then install again.",
    "Manage Workspace Trust",
  );
  if (choice) await vscode.commands.executeCommand("workbench.trust.manage");
}

export async function install(context: vscode.ExtensionContext): Promise<void> {
  const around = surroundings(context);
  await runTask("Create an environment", await newEnoughPython(around), ["-m", "venv", ownEnvironment(context)]);
  await runTask("Install the server", around.ownPython, ["-m", "pip", "install", `${source(context)}[runtime]`]);
}

async function newEnoughPython(around: Surroundings): Promise<string> {
  const onPath = await Promise.all(["python3", "python", "py"].map((name) => programs(name, around)));
  for (const python of [await around.selectedPython(), ...onPath.flat()]) {
    if (python && (await succeeds(python, IS_NEW_ENOUGH))) return python;
  }
  throw new Error("The onnx-lsp server needs Python 3.11 or later, and there is none on PATH.");
}

async function runTask(name: string, command: string, args: string[]): Promise<void> {
  const execution = new vscode.ProcessExecution(command, ["-I", ...args], { cwd: homedir() });
  const task = new vscode.Task({ type: "process" }, vscode.TaskScope.Workspace, name, SECTION, execution);
  const status = await new Promise<number | undefined>((resolve, reject) => {
    const listener = vscode.tasks.onDidEndTaskProcess((event) => {
      if (event.execution.task.source !== SECTION || event.execution.task.name !== name) return;
      listener.dispose();
      resolve(event.exitCode);
    });
    vscode.tasks.executeTask(task).then(undefined, reject);
  });
  if (status !== 0) throw new Error(`The step “${name}” failed. The terminal shows why.`);
}
