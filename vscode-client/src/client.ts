import { homedir } from "node:os";
import * as vscode from "vscode";
import {
  type DynamicFeature,
  LanguageClient,
  type Location,
  LSPErrorCodes,
  type MessageSignature,
  ResponseError,
  type StaticFeature,
} from "vscode-languageclient/node";
import type { Launch } from "./discovery";
import { fromServer, hosts, MODELS, SECTION, toServer } from "./documents";
import { messageOf, showError } from "./messages";
import { ruleLink } from "./rules";

// VS Code takes these from one provider, or asks the user to choose. In a host language they are left to its server.
const WHOLE_FILE_FEATURES =
  /^textDocument\/(?:\w*[fF]ormatting|semanticTokens|foldingRange|selectionRange|documentSymbol)$/;

export type OnExecuted = (command: string, args: unknown[], result: unknown) => void;

export class Client extends LanguageClient {
  constructor({ command, args }: Launch, outputChannel: vscode.LogOutputChannel, onExecuted: OnExecuted) {
    super(
      SECTION,
      SECTION,
      // Not in the workspace, whose Python files must not be importable.
      { command, args, options: { cwd: homedir() } },
      {
        documentSelector: [...MODELS, ...hosts()],
        outputChannel,
        initializationOptions: () => ({
          trusted: vscode.workspace.isTrusted,
          readingText: true,
          dialogs: true,
          pages: true,
          settings: { [SECTION]: vscode.workspace.getConfiguration().get(SECTION) },
        }),
        uriConverters: { code2Protocol: toServer, protocol2Code: (text) => ruleLink(text) ?? fromServer(text) },
        middleware: {
          executeCommand: async (command, args, next) => {
            const result: unknown = await next(command, args);
            if (command === `${SECTION}.findSelection`) await this.peek((result ?? []) as Location[]);
            onExecuted(command, args, result);
            return result;
          },
          workspace: {
            // By the file's own URI, so that a binary model gets the settings of its folder.
            configuration: ({ items }) =>
              items.map(
                ({ scopeUri, section }) =>
                  vscode.workspace
                    .getConfiguration(undefined, scopeUri ? vscode.Uri.parse(scopeUri) : null)
                    .get<object>(section ?? SECTION) ?? null,
              ),
          },
        },
      },
    );
  }

  private async peek(found: Location[]): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    if (!editor || !found.length) return;
    const locations = await this.protocol2CodeConverter.asReferences(found);
    await vscode.commands.executeCommand(
      "editor.action.showReferences",
      editor.document.uri,
      editor.selection.start,
      locations,
    );
  }

  /** A refusal is no failure of the server, so the user gets its reason without the method and the code. */
  override handleFailedRequest<T>(
    type: MessageSignature,
    token: vscode.CancellationToken | undefined,
    error: unknown,
    defaultValue: T,
    showNotification = true,
    throwOnCancel = false,
  ): T {
    if (!this.isRunning()) return defaultValue; // a restart cuts off the requests that were under way
    if (!(error instanceof ResponseError) || error.code !== LSPErrorCodes.RequestFailed) {
      return super.handleFailedRequest(type, token, error, defaultValue, showNotification, throwOnCancel);
    }
    if (!showNotification) throw new Error(messageOf(error)); // VS Code shows it, as for a rename
    showError(error);
    return defaultValue;
  }

  override registerFeature(feature: StaticFeature | DynamicFeature<unknown>): void {
    if ("registrationType" in feature && WHOLE_FILE_FEATURES.test(feature.registrationType.method)) {
      const initialize = feature.initialize.bind(feature);
      feature.initialize = (capabilities) => {
        initialize(capabilities, MODELS);
      };
    }
    super.registerFeature(feature);
  }
}
