// Runs models on onnxruntime-web's WebAssembly build: a line of JSON in, a line out. See serving.py.
const path = require("node:path");
const readline = require("node:readline");

const ort = require(require.resolve("onnxruntime-web", { paths: [path.resolve(process.argv[2])] }));
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";
console.log = console.error;

const TYPES = { float: "float32", double: "float64" };
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

function tensorOf({ type, dims, data }) {
  type = TYPES[type] ?? type;
  if (type === "string") return new ort.Tensor(type, data, dims);
  const bytes = new Uint8Array(Buffer.from(data, "base64"));
  return new ort.Tensor(type, new (ARRAYS[type] ?? Uint8Array)(bytes.buffer), dims);
}

async function answer({ model, feeds }) {
  let stage = "load";
  let session;
  try {
    const bytes = new Uint8Array(Buffer.from(model, "base64"));
    session = await ort.InferenceSession.create(bytes, { executionProviders: ["wasm"], logSeverityLevel: 4 });
    stage = "run";
    if (feeds) await session.run(Object.fromEntries(feeds.map((feed) => [feed.name, tensorOf(feed)])));
    return ["", ""];
  } catch (error) {
    return [error instanceof WebAssembly.RuntimeError ? "crash" : stage, String(error.message ?? error)];
  } finally {
    await session?.release().catch(() => {});
  }
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    process.stdout.write(JSON.stringify(await answer(JSON.parse(line))) + "\n");
  }
})();
