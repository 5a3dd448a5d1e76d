// What the real Python extension cannot be made to do in a test. The published API module finds a stand-in for it.

import assert from "node:assert/strict";
import { it } from "node:test";
import { setImmediate as settled } from "node:timers/promises";
import { runInNewContext } from "node:vm";
import { buildSync } from "esbuild";

const options = { entryPoints: ["src/python.ts"], bundle: true, format: "cjs", external: ["vscode"], write: false };
const [{ text }] = buildSync(options).outputFiles;

function workbench(extension) {
  const state = { extension, onDidChangeExtensions: [] };
  const vscode = {
    Disposable: class {},
    workspace: { workspaceFolders: ["first", "second"] },
    extensions: {
      getExtension: (id) => (id === "ms-python.python" ? state.extension : undefined),
      onDidChange: (listener) => state.onDidChangeExtensions.push(listener),
    },
  };
  const module = {};
  runInNewContext(text, { module, require: () => vscode });
  return Object.assign(state, module.exports);
}

function pythonExtension(resolveEnvironment = async ({ path }) => ({ executable: { uri: { fsPath: `${path}/py` } } })) {
  const [paths, listeners] = [{ first: "a", second: "b" }, []];
  const environments = {
    getActiveEnvironmentPath: (folder) => ({ path: paths[folder] }),
    onDidChangeActiveEnvironmentPath: (listener) => listeners.push(listener),
    resolveEnvironment,
  };
  const select = (folder, path) => {
    paths[folder] = path;
    listeners.forEach((listener) => listener());
  };
  return { isActive: true, exports: { environments }, select };
}

it("has no Python if the extension is missing, fails or knows no interpreter", async () => {
  const fail = () => Promise.reject(new Error("failed"));
  assert.equal(await workbench(pythonExtension()).selectedPython(), "a/py");
  for (const extension of [
    undefined,
    { activate: fail },
    { isActive: true, exports: {} },
    pythonExtension(fail),
    pythonExtension(async () => undefined),
    pythonExtension(async () => ({ executable: {} })),
  ]) {
    assert.equal(await workbench(extension).selectedPython(), undefined);
  }
});

it("follows the extension's arrival, and then only a new choice for the first folder", async () => {
  const [editor, python] = [workbench(undefined), pythonExtension()];
  let changes = 0;
  editor.followSelectedPython(() => changes++);
  for (const [extension, expected] of [
    [undefined, 0],
    [python, 1],
    [python, 1],
  ]) {
    editor.extension = extension;
    editor.onDidChangeExtensions.forEach((listener) => listener());
    await settled();
    assert.equal(changes, expected);
  }
  python.select("second", "c");
  python.select("first", "a");
  assert.equal(changes, 1);
  python.select("first", "c");
  assert.equal(changes, 2);
});
