// RUN: split-file %s %t
// RUN: tenweld-opt %t/sine.mlir --tw-gradient --tw-simplify | FileCheck %s --check-prefix=SINE
// RUN: tenweld-opt %t/sine.mlir --tw-gradient --tw-gradient='of=dy/dx' --tw-simplify | FileCheck %s --check-prefix=TWICE
// RUN: tenweld-opt %t/layer.mlir --tw-gradient='wrt=w,b' --tw-simplify | FileCheck %s --check-prefix=LAYER
// RUN: tenweld-opt %t/detach.mlir --tw-gradient --tw-simplify | FileCheck %s --check-prefix=DETACH
// RUN: not tenweld-opt %t/bits.mlir --tw-gradient 2>&1 | FileCheck %s --check-prefix=BITS
// RUN: not tenweld-opt %t/bits.mlir --tw-gradient='wrt=z' 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not tenweld-opt %t/layer.mlir --tw-gradient='of=h' 2>&1 | FileCheck %s --check-prefix=SHAPE

// An input of integers gets no gradient.
// SINE:      %[[SLOPE:.*]] = tw.map cos %x
// SINE-NEXT: tw.output ["y", "dy/dx"] %0, %[[SLOPE]]
// TWICE:      %[[CURVE:.*]] = tw.map neg %0
// TWICE-NEXT: tw.output ["y", "dy/dx", "ddy/dx/dx"] %0, %1, %[[CURVE]]
//--- sine.mlir
tw.graph(%x: f32, %unused: i32) {
  %0 = tw.map sin %x : f32
  tw.output ["y"] %0 : f32
}

// The batch becomes part of one product's depth, and nothing is computed for %x.
// LAYER:     tw.matmul %x, %w
// LAYER:     tw.reduce add %{{.*}} over [0, 1] : f32[n, 5, 3] -> f32[1, 1, 3]
// LAYER:     tw.matmul %{{.*}} : f32[4, 5 * n], f32[5 * n, 3] -> f32[4, 3]
// LAYER-NOT: tw.matmul
// LAYER:     tw.output ["y", "h", "dy/dw", "dy/db"]
//--- layer.mlir
tw.graph(%x: f32[n, 5, 4], %w: f32[4, 3], %b: f32[3]) {
  %0 = tw.matmul %x, %w : f32[n, 5, 4], f32[4, 3] -> f32[n, 5, 3]
  %1 = tw.map add %0, %b : f32[n, 5, 3], f32[3] -> f32[n, 5, 3]
  %2 = tw.map tanh %1 : f32[n, 5, 3]
  %3 = tw.reduce add %2 over [0, 1, 2] : f32[n, 5, 3] -> f32[1, 1, 1]
  tw.output ["y", "h"] %3, %2 : f32[1, 1, 1], f32[n, 5, 3]
}

// DETACH:      %0 = tw.map mul %x, %x
// DETACH-NEXT: tw.output ["y", "dy/dx"] %0, %x
//--- detach.mlir
tw.graph(%x: f32) {
  %0 = tw.detach %x : f32
  %1 = tw.map mul %0, %x : f32
  tw.output ["y"] %1 : f32
}

// BITS:  error: bitcast has no gradient, and node "back" uses it
// NAME:  error: the graph has no input "z"
// SHAPE: error: a gradient is taken of a single number, not f32[n, 5, 3]; sum it first
//--- bits.mlir
tw.graph(%x: f32) {
  %0 = tw.map bitcast %x : f32 -> i32
  %1 = tw.map not %0 : i32
  %2 = tw.map bitcast %1 : i32 -> f32 loc("back")
  tw.output ["y"] %2 : f32
}
