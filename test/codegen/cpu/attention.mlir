// Attention keeps the graph's own scale. The loop nest gives the same result as its generator.
// DEFINE: %{run} = tenweld run --input 'q=[[1, 0], [0, 1]]' --input 'k=[[1, 2], [0, 1]]'
// RUN: %{run} %s | FileCheck %s
// RUN: tenweld compile %s --emit kernels -o - \
// RUN:   | sed 's/#tw.attention<.*>/#tw.loops<lanes = 4, task_size = 4>/' > %t.mlir
// RUN: FileCheck %s --check-prefix=LOOPS < %t.mlir
// RUN: %{run} %t.mlir | FileCheck %s

// CHECK: y: f32[2, 2] = {{\[\[}}0.56217{{.}}, 0.43782{{.}}], [0.56217{{.}}, 0.43782{{.}}]]
// LOOPS: #tw.loops
// LOOPS: tw.softmax
tw.graph(%q: f32[2, 2], %k: f32[2, 2]) {
  %scale = tw.constant f32 = 0.25
  %0 = tw.transpose %k [1, 0] : f32[2, 2] -> f32[2, 2]
  %1 = tw.matmul %q, %0 : f32[2, 2], f32[2, 2] -> f32[2, 2]
  %2 = tw.map mul %1, %scale : f32[2, 2], f32 -> f32[2, 2]
  %3 = tw.reduce max %2 over [1] : f32[2, 2] -> f32[2, 1]
  %4 = tw.map sub %2, %3 : f32[2, 2], f32[2, 1] -> f32[2, 2]
  %5 = tw.map exp %4 : f32[2, 2]
  %6 = tw.reduce add %5 over [1] : f32[2, 2] -> f32[2, 1]
  %7 = tw.map div %5, %6 : f32[2, 2], f32[2, 1] -> f32[2, 2]
  %8 = tw.matmul %7, %q : f32[2, 2], f32[2, 2] -> f32[2, 2]
  tw.output ["y"] %8 : f32[2, 2]
}
