// Asks onnxruntime-web about one model, in Node.js or on a page. See serving.py.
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
const PROVIDERS = {
  cpu: { executionProviders: ["wasm"] },
  any: { executionProviders: ["webgpu"] },
  gpu: { executionProviders: ["webgpu"], extra: { session: { disable_cpu_ep_fallback: "1" } } },
};

function bytesOf(base64) {
  return Uint8Array.fromBase64?.(base64) ?? new Uint8Array(Buffer.from(base64, "base64"));
}

function tensorOf(ort, { type, dims, data }) {
  type = TYPES[type] ?? type;
  if (type === "string") return new ort.Tensor(type, data, dims);
  return new ort.Tensor(type, new (ARRAYS[type] ?? Uint8Array)(bytesOf(data).buffer), dims);
}

export async function answer(ort, { model, feeds, device }) {
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  let stage = "load";
  let session;
  try {
    session = await ort.InferenceSession.create(bytesOf(model), { ...structuredClone(PROVIDERS[device]), logSeverityLevel: 4 });
    stage = "run";
    if (feeds) await session.run(Object.fromEntries(feeds.map((feed) => [feed.name, tensorOf(ort, feed)])));
    return ["", ""];
  } catch (error) {
    return [error instanceof WebAssembly.RuntimeError ? "crash" : stage, String(error.message ?? error)];
  } finally {
    await session?.release().catch(() => {});
  }
}
