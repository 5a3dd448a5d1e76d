// Runs models on onnxruntime-web's WebAssembly build: a line of JSON in, a line out. See serving.py.
const path = require("node:path");
const readline = require("node:readline");

const ort = require(require.resolve("onnxruntime-web", { paths: [path.resolve(process.argv[2])] }));
console.log = console.error;

(async () => {
  const { answer } = await import("./asking.mjs");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    process.stdout.write(JSON.stringify(await answer(ort, JSON.parse(line))) + "\n");
  }
})();
