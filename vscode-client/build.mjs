// Bundles the extension and its graph view into dist/, beside the server's source for "Install the server".

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });
const shared = { bundle: true, minify: true, metafile: true, logLevel: "warning" };
const results = await Promise.all([
  build({
    ...shared,
    entryPoints: ["src/extension.ts"],
    outdir: "dist",
    platform: "node",
    target: "node20",
    external: ["vscode"],
  }),
  build({
    ...shared,
    entryPoints: {
      main: "webview/main.ts",
      style: "../onnx_lsp/viewer/style.css",
      panel: "../onnx_lsp/viewer/panel.css",
    },
    outdir: "dist/webview",
    target: "chrome122",
  }),
]);

for (const name of ["onnx_lsp", "pyproject.toml", "README.md", "docs"]) {
  const filter = (source) => !["__pycache__", "images"].includes(path.basename(source));
  cpSync(path.join("..", name), path.join("dist", "server", name), { recursive: true, filter });
}

const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const packages = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
const notices = [...packages].sort().flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^licen[cs]e/i.test(name))
    .map((name) => `# ${folder.split("node_modules/").at(-1)}\n\n${readFileSync(path.join(folder, name), "utf8")}`),
);
writeFileSync("dist/ThirdPartyNotices.txt", notices.join("\n\n"));
