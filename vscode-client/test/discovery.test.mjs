import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, describe, it } from "node:test";
import { buildSync } from "esbuild";

const root = mkdtempSync(path.join(tmpdir(), "discovery "));
after(() => rmSync(root, { recursive: true }));
const outfile = path.join(root, "discovery.cjs");
buildSync({ entryPoints: ["src/discovery.ts"], outfile, bundle: true, platform: "node" });
const { findServer } = createRequire(import.meta.url)(outfile);

function program(name, status = 0) {
  const file = path.join(root, name);
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, `#!/bin/sh\nexit ${status}\n`, { mode: 0o755 });
  return file;
}

describe("finding the server", { skip: process.platform === "win32" && "the programs are shell scripts" }, () => {
  const [named, selected, onPath, own] = ["named/onnx-lsp", "work/env/python", "bin/onnx-lsp", "own/python"].map(
    (name) => program(name),
  );
  const inWorkspace = program("work/env/onnx-lsp");
  const everything = {
    setting: named,
    isTrusted: true,
    folders: [path.join(root, "work")],
    searchPath: path.dirname(onPath),
    selectedPython: async () => selected,
    ownPython: own,
  };
  const found = async (changes) => (await findServer({ ...everything, ...changes }))?.command;

  it("tries the setting, the selected Python, PATH and its own environment, in that order", async () => {
    const withoutServer = { setting: "", selectedPython: async () => program("bare/python", 1) };
    assert.equal(await found({}), named);
    assert.equal(await found({ setting: "" }), selected);
    assert.equal(await found(withoutServer), onPath);
    assert.equal(await found({ ...withoutServer, searchPath: "" }), own);
    assert.equal(await found({ ...withoutServer, searchPath: "", ownPython: path.join(root, "none") }), undefined);
  });

  it("reads the setting as a name, or as a path from the workspace", async () => {
    assert.equal(await found({ setting: "onnx-lsp" }), onPath);
    assert.equal(await found({ setting: "env/onnx-lsp" }), inWorkspace);
    assert.equal(await found({ setting: "${workspaceFolder}/env/onnx-lsp" }), inWorkspace);
  });

  it("reports a wrong setting, and takes no other server in its place", async () => {
    await assert.rejects(found({ setting: "env/typo" }), /typo, which is not a program/);
  });

  it("takes nothing from a workspace that is not trusted", async () => {
    await assert.rejects(found({ isTrusted: false, setting: "env/onnx-lsp" }), /not trusted/);
    const searchPath = [
      path.dirname(inWorkspace),
      path.relative(".", path.dirname(inWorkspace)),
      everything.searchPath,
    ];
    assert.equal(await found({ isTrusted: false, setting: "", searchPath: searchPath.join(path.delimiter) }), onPath);
  });
});
