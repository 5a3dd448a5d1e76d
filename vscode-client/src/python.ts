// The environment that is selected in the Python extension, which may not be installed.

import { PythonExtension } from "@vscode/python-extension";
import { Disposable, extensions, workspace } from "vscode";

type Environments = PythonExtension["environments"];

/** Whatever goes wrong in that extension is no reason to stop looking for the server. */
async function ask<Answer>(question: (environments: Environments) => Answer | Promise<Answer>) {
  try {
    return await question((await PythonExtension.api()).environments);
  } catch {
    return undefined;
  }
}

/** One server serves all folders, so the first one's choice counts. Its path may be a folder, or a bare name. */
function selection(environments: Environments) {
  return environments.getActiveEnvironmentPath(workspace.workspaceFolders?.[0]);
}

export async function selectedPython(): Promise<string | undefined> {
  const resolved = await ask((environments) => environments.resolveEnvironment(selection(environments)));
  return resolved?.executable.uri?.fsPath;
}

/** Calls `onChange` when another environment is selected, and when the Python extension arrives later. */
export function followSelectedPython(onChange: () => void): Disposable {
  let listener: Disposable | undefined;
  const listen = (hasArrived: boolean) =>
    void ask((environments) => {
      if (listener) return;
      let known = selection(environments).path;
      listener = environments.onDidChangeActiveEnvironmentPath(() => {
        const earlier = known;
        known = selection(environments).path;
        if (known !== earlier) onChange();
      });
      if (hasArrived) onChange();
    });
  listen(false);
  const arrivals = extensions.onDidChange(() => {
    listen(true);
  });
  return new Disposable(() => {
    arrivals.dispose();
    listener?.dispose();
  });
}
