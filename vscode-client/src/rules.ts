// A finding's code links to a section of the server's page of rules. VS Code would open that as source, at its top.

import * as vscode from "vscode";

const SCHEME = "onnx-rule";
const COMMAND = "onnx.explainRule";
const PREVIEW = "markdown.showPreviewToSide";

/** By code. A command's link cannot hold them: VS Code decodes it more than once, which spoils a `%` in a path. */
const pages = new Map<string, vscode.Uri>();

/** For a link to a rule, one that shows only that rule. */
export function ruleLink(link: string): vscode.Uri | undefined {
  const [, page, code] = /^(file:.*\/rules\.md)#([\w-]+)$/.exec(link) ?? [];
  if (!page || !code) return undefined;
  pages.set(code, vscode.Uri.parse(page));
  return vscode.Uri.from({ scheme: "command", path: COMMAND, query: JSON.stringify([code]) });
}

export function registerRules(): vscode.Disposable[] {
  return [
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, { provideTextDocumentContent: explanation }),
    vscode.commands.registerCommand(COMMAND, async (code: string) => {
      const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${code}.md`, query: pages.get(code)?.toString() });
      if (vscode.extensions.getExtension("vscode.markdown-language-features")) {
        await vscode.commands.executeCommand(PREVIEW, uri);
      } else {
        await vscode.window.showTextDocument(uri, { viewColumn: vscode.ViewColumn.Beside });
      }
    }),
  ];
}

async function explanation({ path, query }: vscode.Uri): Promise<string> {
  const code = path.slice(1, -".md".length);
  const page = await vscode.workspace.fs.readFile(vscode.Uri.parse(query)).then(
    (bytes) => new TextDecoder().decode(bytes),
    () => "",
  );
  const section = page.split(/^(?=## )/m).find((text) => /^## (\S+)/.exec(text)?.[1] === code);
  return section ?? `The server's page of rules cannot be read from here. Run \`onnx-lsp rule ${code}\`.`;
}
