// The server's life: started when a document needs it, and shown in the status bar.

import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  ExecuteCommandRequest,
  type MessageType,
  State,
} from "vscode-languageclient/node";
import { Client, type OnExecuted } from "./client";
import { findServer } from "./discovery";
import { fromServer, isModel, mayHoldModels, SECTION, toServer } from "./documents";
import { offerInstallation, openPathSetting, surroundings } from "./installation";
import { messageOf, showError } from "./messages";
import { followSelectedPython } from "./python";
import { answer } from "./questions";

const OPENING_ATTEMPTS = 30;

interface RunReport {
  first_difference: { line: number | null } | null;
  suspects: { line: number | null }[];
}

export interface StepDiff {
  /** The model as it is after the step. */
  uri: string;
  name: string;
  before: string;
  message: string;
  type: MessageType;
}

/** The user has already been told, with the way to put it right. */
export class NoServerError extends Error {
  constructor() {
    super("The onnx-lsp server is not running. Its item in the status bar says why.");
  }
}

export class Server {
  readonly log = vscode.window.createOutputChannel(SECTION, { log: true });
  private readonly status = vscode.window.createStatusBarItem(SECTION, vscode.StatusBarAlignment.Right);
  private readonly started = new vscode.EventEmitter<void>();
  readonly onDidStart = this.started.event;
  private readonly modelChanged = new vscode.EventEmitter<vscode.Uri>();
  /** The view of a binary model no longer shows its file. */
  readonly onDidChangeModel = this.modelChanged.event;
  private readonly compared = new vscode.EventEmitter<{ model: vscode.Uri; line?: number | null }>();
  /** With the line of the chief suspect, or else of the first difference. */
  readonly onDidCompareNumbers = this.compared.event;
  private readonly resultsOutdated = new vscode.EventEmitter<void>();
  /** A file that a run rested on has changed, so its verdict is gone. */
  readonly onDidOutdateResults = this.resultsOutdated.event;
  private readonly stepped = new vscode.EventEmitter<StepDiff>();
  readonly onDidStep = this.stepped.event;
  private readonly pageMade = new vscode.EventEmitter<{ title: string; html: string }>();
  readonly onDidMakePage = this.pageMade.event;
  private readonly verdictsChanged = new vscode.EventEmitter<void>();
  readonly onDidChangeVerdicts = this.verdictsChanged.event;
  private current: Promise<Client | undefined> | undefined;
  private complain: (() => Promise<void>) | undefined;
  private hasComplained = false;
  private pythonListener: vscode.Disposable | undefined;

  constructor(private readonly context: vscode.ExtensionContext) {
    this.status.name = SECTION;
    this.status.command = "onnx.showServerMenu";
    const notice = (document: vscode.TextDocument) => void this.notice(document);
    context.subscriptions.push(
      this.log,
      this.status,
      this.started,
      this.modelChanged,
      this.compared,
      this.resultsOutdated,
      this.stepped,
      this.pageMade,
      this.verdictsChanged,
      vscode.workspace.onDidOpenTextDocument(notice),
      vscode.workspace.onDidSaveTextDocument(notice),
      vscode.window.onDidChangeActiveTextEditor(() => {
        this.placeStatus();
      }),
      vscode.workspace.onDidGrantWorkspaceTrust(() => void this.renew()),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (["server", "embedded"].some((key) => event.affectsConfiguration(`${SECTION}.${key}`))) void this.renew();
        else if (event.affectsConfiguration(SECTION)) void this.announceSettings();
      }),
    );
    vscode.workspace.textDocuments.forEach(notice);
  }

  /** For what the user asked for: if there is no server, they hear why each time. */
  async client(): Promise<Client> {
    const client = await (this.current ??= this.start());
    if (client?.isRunning()) return client;
    this.hasComplained = true;
    this.complain?.().catch(showError);
    throw new NoServerError();
  }

  /** For what happens by itself. */
  async runningClient(): Promise<Client | undefined> {
    const client = await this.current;
    return client?.isRunning() ? client : undefined;
  }

  async execute<Result>(command: string, uri: vscode.Uri, argument: object = {}): Promise<Result | null> {
    const params = { command: `${SECTION}.${command}`, arguments: [{ uri: toServer(uri), ...argument }] };
    const result: unknown = await (await this.client()).sendRequest(ExecuteCommandRequest.type, params);
    this.onExecuted(params.command, params.arguments, result);
    return result as Result | null;
  }

  private readonly onExecuted: OnExecuted = (command, [argument], result) => {
    if (command !== `${SECTION}.compareNumbers` || !result) return;
    const { suspects, first_difference } = result as RunReport;
    const model = vscode.Uri.parse((argument as { uri: string }).uri);
    this.compared.fire({ model, line: (suspects[0] ?? first_difference)?.line });
  };

  async request<Result>(method: string, uri: vscode.Uri, params: object = {}): Promise<Result> {
    return (await this.client()).sendRequest(method, { textDocument: { uri: toServer(uri) }, ...params });
  }

  /** The server hears of a document a moment after it is shown, and until then answers every request with null. */
  async untilOpen(uri: vscode.Uri): Promise<void> {
    for (let attempt = 0; !(await this.request("onnx/dimensions", uri)); attempt++) {
      if (attempt === OPENING_ATTEMPTS) throw new Error("The server cannot read this document as ONNX text.");
      await setTimeout(100);
    }
  }

  async restart(): Promise<void> {
    this.current = this.stop().then(() => this.start());
    await this.client();
  }

  async stop(): Promise<void> {
    const stopping = this.current;
    this.current = undefined;
    await (await stopping)?.dispose().catch((error: unknown) => {
      this.log.warn(messageOf(error));
    });
  }

  /** Something that decides which server runs, or for what, has changed. */
  private async renew(): Promise<void> {
    this.hasComplained = false;
    if (this.current) this.current = this.stop().then(() => this.start());
    await Promise.all(vscode.workspace.textDocuments.map((document) => this.notice(document)));
  }

  /** The server then asks for the settings of each document. */
  private async announceSettings(): Promise<void> {
    await (await this.runningClient())?.sendNotification(DidChangeConfigurationNotification.type, { settings: null });
  }

  /** A missing server is mentioned once, and never to someone who only opened Python, C++ or Markdown. */
  private async notice(document: vscode.TextDocument): Promise<void> {
    if (!isModel(document) && (this.current || !mayHoldModels(document))) return;
    await (this.current ??= this.start());
    if (isModel(document) && !this.hasComplained) await this.client().catch(() => undefined);
  }

  private async start(): Promise<Client | undefined> {
    this.show("$(loading~spin)", "Starting");
    this.complain = undefined;
    try {
      this.followPython(); // first, since it may choose its environment while we try the earlier one
      const launch = await findServer(surroundings(this.context));
      if (!launch) {
        this.fail("The server was not found.", () => offerInstallation(this.context));
        return undefined;
      }
      const description = `${launch.command}, from ${launch.origin}`;
      this.log.info(`Starting ${description}`);
      const client = new Client(launch, this.log, this.onExecuted);
      client.onDidChangeState(({ newState }) => {
        if (newState === State.Stopped) this.fail("The onnx-lsp server has stopped.");
        if (newState === State.Running) this.show("$(check)", `Running ${description}`);
      });
      client.onNotification("onnx/resultsOutdated", () => {
        this.resultsOutdated.fire();
      });
      client.onNotification("onnx/modelChanged", ({ uri }: { uri: string }) => {
        this.modelChanged.fire(fromServer(uri));
      });
      client.onNotification("onnx/showDiff", (diff: StepDiff) => {
        this.stepped.fire(diff);
      });
      client.onNotification("onnx/showPage", (page: { title: string; html: string }) => {
        this.pageMade.fire(page);
      });
      client.onNotification("onnx/verdictsChanged", () => {
        this.verdictsChanged.fire();
      });
      client.onRequest("onnx/ask", answer);
      await client.start();
      this.started.fire();
      return client;
    } catch (error) {
      this.log.error(messageOf(error));
      this.fail(messageOf(error));
      return undefined;
    }
  }

  private followPython(): void {
    if (this.pythonListener || !vscode.workspace.isTrusted) return;
    this.pythonListener = followSelectedPython(() => {
      if (!surroundings(this.context).setting) void this.renew();
    });
    this.context.subscriptions.push(this.pythonListener);
  }

  private fail(message: string, complain = () => this.offerRemedies(message)): void {
    this.complain = complain;
    this.show("$(warning)", message, new vscode.ThemeColor("statusBarItem.warningBackground"));
  }

  private async offerRemedies(message: string): Promise<void> {
    const choice = await vscode.window.showErrorMessage(message, "Restart", "Show Logs", "Set Path");
    if (choice === "Restart") await vscode.commands.executeCommand("onnx.restartServer");
    if (choice === "Show Logs") this.log.show();
    if (choice === "Set Path") await openPathSetting();
  }

  private show(icon: string, tooltip: string, background?: vscode.ThemeColor): void {
    this.status.text = `${icon} ${SECTION}`;
    this.status.tooltip = tooltip;
    this.status.backgroundColor = background;
    this.placeStatus();
  }

  private placeStatus(): void {
    const document = vscode.window.activeTextEditor?.document;
    if (!document) return;
    if (isModel(document) || (this.current && mayHoldModels(document))) this.status.show();
    else this.status.hide();
  }
}
