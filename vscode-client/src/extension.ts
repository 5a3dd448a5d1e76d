import type { ExtensionContext } from "vscode";
import { ModelTexts, registerBinaryModels } from "./binaryModels";
import { registerCommands } from "./commands";
import { Comparison } from "./comparison";
import { registerFoldedNames } from "./foldedNames";
import { GraphPanel } from "./graphPanel";
import { registerPages } from "./pages";
import { registerRules } from "./rules";
import { registerSaving } from "./saving";
import { Server } from "./server";
import { registerStepDiffs } from "./stepDiffs";
import { Verdicts } from "./verdicts";

let server: Server | undefined;

export function activate(context: ExtensionContext): void {
  server = new Server(context);
  const graph = new GraphPanel(server, context.extensionUri);
  const comparison = new Comparison(server);
  const texts = new ModelTexts(server);
  context.subscriptions.push(
    graph,
    comparison,
    ...registerBinaryModels(server, texts),
    new Verdicts(server),
    ...registerStepDiffs(server),
    registerPages(server),
    ...registerFoldedNames(),
    ...registerRules(),
    ...registerSaving(server),
    ...registerCommands(context, server, graph, comparison, texts),
  );
}

export async function deactivate(): Promise<void> {
  await server?.stop();
}
