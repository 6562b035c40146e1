// What the compiler writes is a program. Editing a schedule changes the code and keeps the result.
// DEFINE: %{run} = tenweld run --input 'x=[[1, 2], [3, 4], [5, 6]]'

// RUN: %{run} %s | FileCheck %s
// RUN: tenweld compile %s --emit graph -o %t.graph.mlir
// RUN: %{run} %t.graph.mlir | FileCheck %s
// RUN: tenweld compile %s --arch x86-64-v4 --emit kernels -o %t.mlir
// RUN: %{run} %t.mlir | FileCheck %s
// RUN: tenweld compile %t.mlir --arch x86-64-v4 --emit asm -o - | FileCheck %s --check-prefix=BEFORE

// RUN: sed 's/tile_m = 8/tile_m = 2/; s/block_k = 2/block_k = 1/' %t.mlir > %t.edited.mlir
// RUN: %{run} %t.edited.mlir | FileCheck %s
// RUN: tenweld compile %t.edited.mlir --arch x86-64-v4 --emit asm -o - | FileCheck %s --check-prefix=AFTER

// The loop nest runs any kernel.
// RUN: sed 's/#tw.product<.*>/#tw.loops<lanes = 1, task_size = 1>/' %t.mlir > %t.loops.mlir
// RUN: %{run} %t.loops.mlir | FileCheck %s

// An edit that reaches outside a tensor is caught before it runs.
// RUN: sed 's/in0\[2 \* d0/in0[3 * d0/' %t.mlir > %t.outside.mlir
// RUN: not %{run} %t.outside.mlir 2>&1 | FileCheck %s --check-prefix=OUTSIDE

// CHECK: y: f32[3, 5] = {{\[\[}}19, 22, 1, 2, 3], [43, 50, 3, 4, 7], [67, 78, 5, 6, 11]]
// BEFORE: tile.8x16.v16f32:
// AFTER: tile.2x16.v16f32:
// OUTSIDE: kernel @product stays inside its f32[n, 2]
tw.graph(%x: f32[n, 2]) {
  %w = tw.constant f32[2, 5] = [5.0, 6.0, 1.0, 0.0, 1.0, 7.0, 8.0, 0.0, 1.0, 1.0]
  %0 = tw.matmul %x, %w : f32[n, 2], f32[2, 5] -> f32[n, 5]
  tw.output ["y"] %0 : f32[n, 5]
}
