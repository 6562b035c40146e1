"""Graphs that reach every instruction of the GPU's back ends."""

import numpy as np

DTYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "bool": np.bool_,
    **{f"i{bits}": np.dtype(f"int{bits}").type for bits in [8, 16, 32, 64]},
    **{f"u{bits}": np.dtype(f"uint{bits}").type for bits in [8, 16, 32, 64]},
}


def every_function(dtype, size):
    """Each function and reduction that is defined on `dtype`. %d is the divisor."""
    is_float = dtype.startswith("f")
    tensor, truth = f"{dtype}[{size}]", f"bool[{size}]"
    unary, binary, dividing = [], ["min", "max"], []
    if dtype != "bool":
        unary += ["neg", "abs"]
        binary += ["add", "sub", "mul", "pow"]
        dividing += ["div", "mod", "rem"]
    if is_float:
        unary += ["sqrt", "exp", "log", "tanh", "erf", "sigmoid", "sin", "cos"]
        unary += ["floor", "ceil", "round", "expm1", "log1p", "atan"]
    else:
        unary += ["not"]
        binary += ["and", "or", "xor"] + ([] if dtype == "bool" else ["shl", "shr"])

    results = {name: (f"tw.map {name} %x : {tensor}", tensor) for name in unary}
    results |= {name: (f"tw.map {name} %x, %y : {tensor}", tensor) for name in binary}
    results |= {name: (f"tw.map {name} %x, %d : {tensor}", tensor) for name in dividing}
    for name in ["eq", "ne", "lt", "le"]:
        results[name] = (f"tw.map {name} %x, %y : {tensor}, {tensor} -> {truth}", truth)
    results["select"] = (
        f"tw.map select %lt, %y, %d : {truth}, {tensor}, {tensor} -> {tensor}",
        tensor,
    )
    for other in [other for other in DTYPES if other != dtype]:
        cast = f"{other}[{size}]"
        results[f"to_{other}"] = (f"tw.map cast %x : {tensor} -> {cast}", cast)
    for name in ["min", "max"] + ([] if dtype == "bool" else ["add", "mul"]):
        total = f"{dtype}[1]"
        results[f"all_{name}"] = (f"tw.reduce {name} %d over [0] : {tensor} -> {total}", total)

    lines = [f"  %{name} = {text}" for name, (text, _) in results.items()]
    names = ", ".join(f'"{name}"' for name in results)
    values = ", ".join(f"%{name}" for name in results)
    types = ", ".join(result for _, result in results.values())
    lines.append(f"  tw.output [{names}] {values} : {types}")
    return "\n".join([f"tw.graph(%x: {tensor}, %y: {tensor}, %d: {tensor}) {{", *lines, "}"])


def every_walk(dtype):
    """A scatter, a scan and a sort, whose rows are long enough to be cut into pieces."""
    tensor, fn = f"{dtype}[m, n]", "max" if dtype == "bool" else "add"
    return f"""tw.graph(%x: {tensor}) {{
      %0 = tw.scan {fn} %x along 1 : {tensor}
      %1 = tw.sort %0 along 1 descending : {tensor} -> i64[m, n]
      %2 = tw.scatter {fn} %0 to %x[%1] axes [0, -1] : {tensor}, i64[m, n] -> {tensor}
      tw.output ["y"] %2 : {tensor}
    }}"""


def graph_text(inputs, lines, outputs):
    """`inputs` and `outputs` map names to types."""
    signature = ", ".join(f"%{name}: {kind}" for name, kind in inputs.items())
    names = ", ".join(f'"{name}"' for name in outputs)
    values = ", ".join(f"%{name}" for name in outputs)
    end = f"tw.output [{names}] {values} : {', '.join(outputs.values())}"
    return "\n".join([f"tw.graph({signature}) {{", *lines, end, "}"])
