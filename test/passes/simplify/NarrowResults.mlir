// RUN: tenweld-opt %s --split-input-file --tw-narrow-results | FileCheck %s

// The last row is cut out before the product, through a reshape that joins it with the batch.
// CHECK:     tw.slice %{{.*}} from [0, n - 1, 0] {{.*}} -> f32[b, 1, 4]
// CHECK:     tw.matmul {{.*}} -> f32[b, 8]
// CHECK:     tw.map exp {{.*}} f32[b, 1, 8]
// CHECK-NOT: tw.slice
tw.graph(%x: f32[b, n, 4], %w: f32[4, 8]) {
  %0 = tw.reshape %x : f32[b, n, 4] -> f32[b * n, 4]
  %1 = tw.matmul %0, %w : f32[b * n, 4], f32[4, 8] -> f32[b * n, 8]
  %2 = tw.reshape %1 : f32[b * n, 8] -> f32[b, n, 8]
  %3 = tw.map exp %2 : f32[b, n, 8]
  %4 = tw.slice %3 from [0, n - 1, 0] by [1, 1, 1] : f32[b, n, 8] -> f32[b, 1, 8]
  tw.output ["y"] %4 : f32[b, 1, 8]
}

// -----

// CHECK: tw.gather %x{{.*}} -> f32[1, 4]
// CHECK: tw.matmul {{.*}} -> f32[1, 8]
tw.graph(%x: f32[n, 4], %w: f32[4, 8], %i: i64) {
  %0 = tw.matmul %x, %w : f32[n, 4], f32[4, 8] -> f32[n, 8]
  %1 = tw.gather %0[%i] axes [-1, 0] : f32[n, 8], i64 -> f32[8]
  tw.output ["y"] %1 : f32[8]
}

// -----

// A sum over the rows needs them all.
// CHECK: tw.matmul {{.*}} -> f32[n, 8]
// CHECK: tw.slice
tw.graph(%x: f32[n, 4], %w: f32[4, 8]) {
  %0 = tw.matmul %x, %w : f32[n, 4], f32[4, 8] -> f32[n, 8]
  %1 = tw.reduce add %0 over [0] : f32[n, 8] -> f32[1, 8]
  %2 = tw.map sub %0, %1 : f32[n, 8], f32[1, 8] -> f32[n, 8]
  %3 = tw.slice %2 from [0, 0] by [1, 1] : f32[n, 8] -> f32[1, 8]
  tw.output ["y"] %3 : f32[1, 8]
}
