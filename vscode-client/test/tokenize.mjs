// Usage: node tokenize.mjs BUILT_IN_EXTENSIONS SCOPE < TEXT. Prints each token's text and scopes, as JSON.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

const [builtIn, scope] = process.argv.slice(2);
const readJson = (...parts) => JSON.parse(readFileSync(path.join(...parts), "utf8"));
const folders = [".", ...["python", "cpp", "markdown-basics"].map((name) => path.join(builtIn, name))];
const grammars = folders.flatMap((folder) =>
  readJson(folder, "package.json").contributes.grammars.map((grammar) => ({ folder, ...grammar })),
);

await oniguruma.loadWASM(readFileSync(createRequire(import.meta.url).resolve("vscode-oniguruma/release/onig.wasm")));
const registry = new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  async loadGrammar(name) {
    const found = grammars.find(({ scopeName }) => scopeName === name);
    return found && readJson(found.folder, found.path);
  },
  getInjections: (name) =>
    grammars.filter(({ injectTo }) => injectTo?.includes(name)).map(({ scopeName }) => scopeName),
});

const grammar = await registry.loadGrammar(scope);
let state = textmate.INITIAL;
const tokens = readFileSync(0, "utf8")
  .split(/\r?\n/)
  .flatMap((line) => {
    const result = grammar.tokenizeLine(line, state);
    state = result.ruleStack;
    return result.tokens.map(({ startIndex, endIndex, scopes }) => [line.slice(startIndex, endIndex).trim(), scopes]);
  });
console.log(JSON.stringify(tokens));
