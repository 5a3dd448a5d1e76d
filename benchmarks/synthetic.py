"""Large models to measure on, and onnx's own pass over them."""

import time

import onnx

_LAYER = """\
   [norm_{n}] normed_{n} = LayerNormalization <epsilon: float = 1e-05> (hidden_{n}, gain, bias_{k})
   [project_{n}] "/block.{n}/qkv" = MatMul (normed_{n}, w_qkv)
   [shape_{n}] "/block.{n}/shape" = Shape <end: int = 2> (hidden_{n})
   [tail_{n}] "/block.{n}/tail" = Constant <value: tensor = int64[2] {{6,8}}> ()
   [target_{n}] "/block.{n}/target" = Concat <axis: int = 0> ("/block.{n}/shape", "/block.{n}/tail")
   [heads_{n}] "/block.{n}/heads" = Reshape ("/block.{n}/qkv", "/block.{n}/target")
   [turn_{n}] "/block.{n}/turned" = Transpose <perm: ints = [0, 2, 1, 3]> ("/block.{n}/heads")
   [split_{n}] q_{n}, k_{n}, v_{n} = Split <axis: int = 1, num_outputs: int = 3> ("/block.{n}/turned")
   [keys_{n}] "/block.{n}/keys" = Transpose <perm: ints = [0, 1, 3, 2]> (k_{n})
   [score_{n}] "/block.{n}/scores" = MatMul (q_{n}, "/block.{n}/keys")
   [soft_{n}] "/block.{n}/weights" = Softmax <axis: int = 3> ("/block.{n}/scores")
   [mix_{n}] "/block.{n}/mixed" = MatMul ("/block.{n}/weights", v_{n})
   [back_{n}] "/block.{n}/back" = Transpose <perm: ints = [0, 2, 1, 3]> ("/block.{n}/mixed")
   [join_{n}] "/block.{n}/joined" = Reshape ("/block.{n}/back", merged)
   [act_{n}] "/block.{n}/active" = Gelu ("/block.{n}/joined")
   [add_{n}] hidden_{next} = Add (hidden_{n}, "/block.{n}/active")
"""
_MOST_BIASES = 5000


def attention_stack(nodes: int) -> str:
    """Layers of 16 nodes. As onnx.printer would have it, the initializers, up to thousands, are on one line."""
    layers = nodes // 16
    biases = min(layers, _MOST_BIASES)
    values = ", ".join(f"float[16] bias_{k} = {{{','.join(['0.5'] * 16)}}}" for k in range(biases))
    return (
        '<ir_version: 10, opset_import: ["" : 21]>\n'
        "stack (float[batch,seq,16] hidden_0, float[16,48] w_qkv, float[16] gain)"
        f" => (float[batch,seq,16] hidden_{layers})\n"
        f"   <int64[3] merged = {{0,0,16}}, {values}>\n{{\n"
        + "".join(_LAYER.format(n=n, next=n + 1, k=n % biases) for n in range(layers))
        + "}\n"
    )


def in_body(nodes: int, operator: str) -> str:
    """The same layers, in the body of an If or a Loop."""
    head, layers = attention_stack(nodes).removesuffix("}\n").split("\n{\n")
    last = f"hidden_{nodes // 16}"
    head = head.replace("hidden_0", "x, bool go" if operator == "If" else "x, bool go, int64 turns").replace(last, "y")
    if operator == "If":
        opening = f"If (go) <then_branch = long () => ({last}) {{\n   hidden_0 = Identity (x)"
        closing = "}, else_branch = short () => (same) { same = Identity (x) }>"
    else:
        opening = f"Loop (turns, go, x) <body = long (int64 turn, bool on, hidden_0) => (still, {last}) {{"
        closing = "   still = Identity (on)\n  }>"
    return f"{head}\n{{\n  y = {opening}\n{layers}{closing}\n}}\n"


def in_functions(count: int) -> str:
    """The same layers, each a function that the main graph calls once."""
    head = attention_stack(16 * count).split("\n{\n")[0].replace('"" : 21', '"" : 21, "lib" : 1')
    calls, functions = [], []
    for n in range(count):
        operands = f"(hidden_{n}, w_qkv, gain, bias_{n % _MOST_BIASES}, merged)"
        calls.append(f"   hidden_{n + 1} = lib.Layer{n} {operands}\n")
        functions.append(
            f'<domain: "lib", opset_import: ["" : 21]>\nLayer{n} {operands} => (hidden_{n + 1})\n'
            f"{{\n{_LAYER.format(n=n, next=n + 1, k=n % _MOST_BIASES)}}}\n"
        )
    return f"{head}\n{{\n{''.join(calls)}}}\n{''.join(functions)}"


def many_inputs(count: int) -> str:
    """Each input has a size of its own, and three nodes that simplify to one."""
    inputs, outputs = (", ".join(f"float[b{n},4] {name}{n}" for n in range(count)) for name in "xy")
    nodes = "".join(f"s{n} = Shape (x{n}) r{n} = Reshape (x{n}, s{n}) y{n} = Relu (r{n})\n" for n in range(count))
    return f'<ir_version: 10, opset_import: ["" : 21]> g ({inputs}) => ({outputs}) {{\n{nodes}}}'


def seconds(work, repeats: int = 5, clock=time.perf_counter) -> float:
    """The fastest pass, which other work on the machine disturbed least."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def onnx_pass(text: str) -> None:
    """What an editor would have to run on every change without us."""
    model = onnx.parser.parse_model(text)
    onnx.checker.check_model(model)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True, data_prop=True)


def report(work: str, ratio: float, target: float, detail: str = "") -> None:
    print(f"{'ok   ' if ratio <= target else 'short'} {work:<58} {ratio:7.3f} (target {target:g}) {detail}", flush=True)
