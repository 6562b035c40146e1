// Three equal products are one row of the table, and the two values between them are the arena.

// RUN: tenweld bench %s --size n=8 --threads 1 --seconds 0.01 | FileCheck %s
// CHECK:      random inputs (seed 0): x f32[8, 64], w f32[64, 64]
// CHECK-NEXT: device     cpu
// CHECK-NEXT: compile    {{[0-9.]+ [um]?s}}
// CHECK-NEXT: first run  {{[0-9.]+ [um]?s}}
// CHECK-NEXT: latency    {{[0-9.]+ [um]?s}} median, {{.*}} runs
// CHECK-NEXT: threads    1
// CHECK-NEXT: launches   3
// CHECK-NEXT: arena      4096 bytes
// CHECK-NEXT: ceilings   {{[0-9.]+}} GFLOP/s in f32, {{[0-9.]+}} GB/s copying
// CHECK:      kernel launches time share rate ceiling source nodes
// CHECK-NEXT: 3 {{[0-9.]+ [um]?s}} 100.0% {{[0-9.]+ G(FLOP|B)/s [0-9]+%}} ...{{.*}}/attention/self/query/MatMul{{$}}
// CHECK-NOT:  {{.}}

tw.graph(%x: f32[n, 64], %w: f32[64, 64]) {
  %0 = tw.matmul %x, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
      loc("/model/bert/encoder/layer.0/attention/self/query/MatMul")
  %1 = tw.matmul %0, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
  %2 = tw.matmul %1, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
  tw.output ["y"] %2 : f32[n, 64]
}
