import type { ExtensionContext } from "vscode";
import { registerBinaryModels } from "./binaryModels";
import { registerCommands } from "./commands";
import { Comparison } from "./comparison";
import { GraphPanel } from "./graphPanel";
import { registerRules } from "./rules";
import { registerSaving } from "./saving";
import { Server } from "./server";

let server: Server | undefined;

export function activate(context: ExtensionContext): void {
  server = new Server(context);
  const graph = new GraphPanel(server, context.extensionUri);
  const comparison = new Comparison(server);
  context.subscriptions.push(
    graph,
    comparison,
    ...registerBinaryModels(server),
    ...registerRules(),
    ...registerSaving(server),
    ...registerCommands(context, server, graph, comparison),
  );
}

export async function deactivate(): Promise<void> {
  await server?.stop();
}
