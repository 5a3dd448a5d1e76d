// Where the server is: the setting, the selected Python environment, PATH, then the extension's own installation.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import which from "which";

export interface Surroundings {
  setting: string | null | undefined;
  isTrusted: boolean;
  folders: string[];
  searchPath: string;
  selectedPython: () => Promise<string | undefined>;
  ownPython: string;
}

export interface Launch {
  command: string;
  args: string[];
  origin: string;
}

// With -P, a folder called `onnx_lsp` in the working directory is not taken for the server.
const AS_MODULE = ["-P", "-m", "onnx_lsp"];
const PROBE_MILLISECONDS = 30_000;

/** Undefined if there is none. Throws if the setting names one that cannot be used. */
export async function findServer(surroundings: Surroundings): Promise<Launch | undefined> {
  if (surroundings.setting) return fromSetting(surroundings.setting, surroundings);
  // A workspace chooses its own interpreter, so that needs trust.
  const selected = surroundings.isTrusted ? await surroundings.selectedPython() : undefined;
  return (
    (await fromPython(selected, "the selected Python environment")) ??
    (await fromPath(surroundings)) ??
    (await fromPython(surroundings.ownPython, "the extension's own environment"))
  );
}

/** Every program that a name or an absolute path means, without those of an untrusted workspace. */
export async function programs(name: string, { searchPath, isTrusted, folders }: Surroundings): Promise<string[]> {
  const absolute = searchPath.split(path.delimiter).filter((entry) => path.isAbsolute(entry));
  const candidates = path.isAbsolute(name) ? [name] : absolute.map((entry) => path.join(entry, name));
  const allowed = candidates.filter((file) => isTrusted || !folders.some((folder) => isInside(file, folder)));
  const found = await Promise.all(allowed.map((file) => which(file, { nothrow: true })));
  return found.filter((file) => file !== null);
}

export async function succeeds(command: string, args: string[]): Promise<boolean> {
  return promisify(execFile)(command, args, { cwd: homedir(), timeout: PROBE_MILLISECONDS }).then(
    () => true,
    () => false,
  );
}

async function fromSetting(setting: string, surroundings: Surroundings): Promise<Launch> {
  const folder = surroundings.folders[0] ?? homedir();
  const expanded = setting.replace(/^~(?=[\\/])/, homedir).replaceAll("${workspaceFolder}", () => folder);
  const name = /[\\/]/.test(expanded) ? path.resolve(folder, expanded) : expanded;
  const [command] = await programs(name, surroundings);
  if (command) return { command, args: ["server"], origin: "the setting onnx-lsp.server.path" };
  const isBarred = (await programs(name, { ...surroundings, isTrusted: true })).length > 0;
  const cause = isBarred ? "is inside a workspace that is not trusted" : "is not a program";
  throw new Error(`The setting onnx-lsp.server.path names ${name}, which ${cause}.`);
}

async function fromPython(python: string | undefined, origin: string): Promise<Launch | undefined> {
  if (!python || !(await succeeds(python, [...AS_MODULE, "--version"]))) return undefined;
  return { command: python, args: [...AS_MODULE, "server"], origin };
}

async function fromPath(surroundings: Surroundings): Promise<Launch | undefined> {
  const [command] = await programs("onnx-lsp", surroundings);
  return command ? { command, args: ["server"], origin: "PATH" } : undefined;
}

function isInside(file: string, folder: string): boolean {
  const relative = path.relative(folder, file);
  return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
}
