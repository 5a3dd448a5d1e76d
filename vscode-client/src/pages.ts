// A page that the server has made, such as the picture of two models, in a tab of its own.

import * as vscode from "vscode";
import type { Server } from "./server";

export function registerPages(server: Server): vscode.Disposable {
  let panel: vscode.WebviewPanel | undefined;
  return server.onDidMakePage(({ title, html }) => {
    // The page's own policy lets only its one script run.
    const options = { enableScripts: true, enableForms: false, localResourceRoots: [], retainContextWhenHidden: true };
    panel?.dispose();
    panel = vscode.window.createWebviewPanel("onnx.page", title, vscode.ViewColumn.Active, options);
    panel.webview.html = html;
  });
}
