// The verdicts on the active model, in the status bar. A click on one takes the action that follows from it.

import * as vscode from "vscode";
import { isModel } from "./documents";
import { withoutIcons } from "./questions";
import type { Server } from "./server";

const DELAY_MILLISECONDS = 300;
const LONGEST = 48;

interface Verdict {
  isGood: boolean | null;
  command: vscode.Command;
}

export class Verdicts implements vscode.Disposable {
  private items: vscode.StatusBarItem[] = [];
  private readonly listeners: vscode.Disposable[];
  private timer: NodeJS.Timeout | undefined;
  private requests = 0;

  constructor(private readonly server: Server) {
    const later = () => {
      this.requests++;
      clearTimeout(this.timer);
      this.timer = setTimeout(() => void this.refresh(), DELAY_MILLISECONDS);
    };
    this.listeners = [
      vscode.window.onDidChangeActiveTextEditor(later),
      vscode.workspace.onDidOpenTextDocument(later), // a binary model's view gets its language late
      server.onDidChangeVerdicts(later),
    ];
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(...this.listeners, ...this.items).dispose();
  }

  private async refresh(): Promise<void> {
    const { activeTextEditor, visibleTextEditors } = vscode.window;
    const document = (activeTextEditor ?? visibleTextEditors.find((each) => isModel(each.document)))?.document;
    const request = this.requests;
    const isAsked = document && isModel(document) && (await this.server.runningClient());
    const verdicts = isAsked
      ? await this.server.request<Verdict[] | null>("onnx/verdicts", document.uri).catch(() => null)
      : null;
    if (request !== this.requests) return;
    vscode.Disposable.from(...this.items).dispose();
    this.items = (verdicts ?? []).map(itemOf);
  }
}

function itemOf({ isGood, command }: Verdict, position: number): vscode.StatusBarItem {
  const item = vscode.window.createStatusBarItem(`verdict${position}`, vscode.StatusBarAlignment.Left, -position);
  const title = command.title.length > LONGEST ? `${command.title.slice(0, LONGEST - 1)}…` : command.title;
  item.name = "ONNX verdict";
  item.text = `$(${isGood === null ? "info" : isGood ? "pass" : "warning"}) ${withoutIcons(title)}`;
  item.tooltip = command.title;
  item.command = command;
  item.show();
  return item;
}
