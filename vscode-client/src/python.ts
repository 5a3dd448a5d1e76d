// The little that is needed of the Python extension, which may not be installed.

import { type Event, extensions, type Uri, workspace } from "vscode";

interface Environments {
  getActiveEnvironmentPath(resource?: Uri): { id: string; path: string };
  resolveEnvironment(environment: { id: string; path: string }): Promise<{ executable: { uri?: Uri } } | undefined>;
  onDidChangeActiveEnvironmentPath: Event<unknown>;
}

export async function pythonEnvironments(): Promise<Environments | undefined> {
  const extension = extensions.getExtension<{ environments?: Environments } | undefined>("ms-python.python");
  // Its failure to start is no reason to stop looking for the server.
  return extension?.activate().then(
    (api) => api?.environments,
    () => undefined,
  );
}

export async function selectedPython(): Promise<string | undefined> {
  const environments = await pythonEnvironments();
  const active = environments?.getActiveEnvironmentPath(workspace.workspaceFolders?.[0]?.uri);
  return active && (await environments?.resolveEnvironment(active))?.executable.uri?.fsPath;
}
