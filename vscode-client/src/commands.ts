// The commands of the palette. They are `onnx.…`, because the server registers its own as `onnx-lsp.…`.

import * as vscode from "vscode";
import { chooseAction } from "./actions";
import type { ModelTexts } from "./binaryModels";
import type { Comparison } from "./comparison";
import { askForFile, askWhereToSave } from "./dialogs";
import { bindDimensions } from "./dimensions";
import { isModel, toServer } from "./documents";
import { extract } from "./extraction";
import type { GraphPanel } from "./graphPanel";
import { install, offerTrust } from "./installation";
import { showError } from "./messages";
import { NoServerError, type Server } from "./server";

type Command = (clicked?: unknown) => unknown;

const SAMPLES = { Samples: ["json", "npz"] };
const SERVER_MENU = [
  { label: "$(debug-restart) Restart the server", command: "onnx.restartServer" },
  { label: "$(output) Show logs", command: "onnx.showLogs" },
  { label: "$(cloud-download) Install the server", command: "onnx.installServer" },
  { label: "$(gear) Settings", command: "workbench.action.openSettings", argument: "onnx-lsp." },
];

export function registerCommands(
  context: vscode.ExtensionContext,
  server: Server,
  graph: GraphPanel,
  comparison: Comparison,
  texts: ModelTexts,
): vscode.Disposable[] {
  const commands: Record<string, Command> = {
    showGraph: inEditor((editor) => {
      graph.show(editor);
    }),
    exportGraph() {
      graph.exportSvg();
    },
    showChange: onModel((model) => server.execute("showChange", model)),
    compareGraphs: onModel((model) => comparison.compareGraphs(model)),
    toggleNames: inEditor((editor) => texts.toggleNames(editor)),
    openSource: inEditor(({ document, selection: { active } }) =>
      server.execute("openSource", document.uri, { position: { line: active.line, character: active.character } }),
    ),
    extractModel: inEditor((editor) => extract(server, editor, "refactor.extract.model")),
    extractFunction: inEditor((editor) => extract(server, editor, "refactor.extract.function")),
    compare: onModel((model) => comparison.compare(model)),
    chooseReference: onModel(async (model) => {
      if (await comparison.chooseReference(model)) await comparison.compare(model);
    }),
    clearReference: onModel((model) => server.execute("setReference", model, { path: "" })),
    bindDimensions: onModel((model) => bindDimensions(server, model)),
    change: inEditor((editor) => change(server, editor)),
    ...stepCommands(context, server),
    renameHere: inEditor((editor) => change(server, editor, "rename", [], true)),
    showActions: inEditor((editor) => chooseAction(server, editor)),
    chooseTargets: onModel((model) => server.execute("chooseTargets", model)),
    async openModel() {
      const [model] = (await vscode.window.showOpenDialog({ filters: { ONNX: ["onnx", "onnxtxt"] } })) ?? [];
      if (model) await vscode.commands.executeCommand("vscode.open", model);
    },
    saveAsBinary: onModel(async (model) => {
      const target = await askWhereToSave(model, ".onnx", { "Binary ONNX": ["onnx"] });
      if (target) await server.execute("saveAs", model, { target: toServer(target) });
    }),
    makeEditableCopy: inEditor(({ document, selection: { active } }) =>
      server.execute("editAsText", document.uri, { position: { line: active.line, character: active.character } }),
    ),
    run: onModel((model) => server.execute("run", model)),
    runDespiteErrors: onModel((model) => server.execute("run", model, { force: true })),
    runOnRuntime: onModel((model) => server.execute("run", model, { runtime: true })),
    reduce: onModel((model) => server.execute("reduce", model)),
    runOnSample: onModel(async (model) => {
      const sample = await askForFile(model, "Choose the sample", { Samples: [...SAMPLES.Samples, "npy"] });
      if (sample) await server.execute("run", model, { sample: sample.fsPath });
    }),
    compareNumbers: onModel((model) => comparison.compareNumbers(model)),
    stopRun: onModel((model) => server.execute("stopRun", model)),
    saveSample: onModel(async (model) => {
      const target = await askWhereToSave(model, "_sample.json", SAMPLES);
      if (target) await server.execute("saveSample", model, { path: target.fsPath });
    }),
    exportReference: onModel((model) => server.execute("exportReference", model)),
    restartServer: () => server.restart(),
    async installServer() {
      if (!vscode.workspace.isTrusted) return offerTrust();
      await install(context);
      await server.restart();
    },
    showLogs() {
      server.log.show();
    },
    async showServerMenu() {
      const chosen = await vscode.window.showQuickPick(SERVER_MENU, { title: "onnx-lsp" });
      if (chosen) await vscode.commands.executeCommand(chosen.command, chosen.argument);
    },
  };
  return Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`onnx.${name}`, async (clicked?: unknown) => {
      try {
        await command(clicked);
      } catch (error) {
        if (!(error instanceof NoServerError)) showError(error);
      }
    }),
  );
}

/** The manifest has `onnx.step.NAME` for each step, and `onnx.step.NAME.OPTION` for each of its options. */
function stepCommands(context: vscode.ExtensionContext, server: Server): Record<string, Command> {
  const { contributes } = context.extension.packageJSON as { contributes: { commands: { command: string }[] } };
  const names = contributes.commands.map(({ command }) => command.split(".").slice(1));
  return Object.fromEntries(
    names
      .filter(([group]) => group === "step")
      .map((words) => [words.join("."), inEditor((editor) => change(server, editor, words[1], words.slice(2)))]),
  );
}

/** The server asks for all that this leaves open, the step too. With `here`, the step is about the name at the cursor. */
async function change(
  server: Server,
  editor: vscode.TextEditor,
  step?: string,
  ask: string[] = [],
  here = false,
): Promise<void> {
  const range = (await server.client()).code2ProtocolConverter.asRange(editor.selection);
  await server.untilOpen(editor.document.uri);
  await server.execute("edit", editor.document.uri, { step, ask, range, here });
}

/** A button in a tab's title passes that tab's URI. With the graph view active, the text beside it is meant. */
function inEditor(command: (editor: vscode.TextEditor) => unknown): Command {
  return (clicked) => {
    const { activeTextEditor, visibleTextEditors } = vscode.window;
    const models = [activeTextEditor ?? [], visibleTextEditors].flat().filter(({ document }) => isModel(document));
    const editor = models.find(({ document }) => document.uri.toString() === String(clicked)) ?? models[0];
    if (editor) return command(editor);
    // The walkthrough may have taken the model's place on the screen.
    const hidden = vscode.workspace.textDocuments.findLast(isModel);
    if (!hidden) throw new Error("Open an ONNX model first.");
    return vscode.window.showTextDocument(hidden, vscode.ViewColumn.Beside).then(command);
  };
}

function onModel(command: (model: vscode.Uri) => unknown): Command {
  return inEditor(({ document }) => command(document.uri));
}
