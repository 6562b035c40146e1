// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-narrow-precision=type=f16 | FileCheck %s
// RUN: not tenweld-opt %s --split-input-file --tw-narrow-precision=type=i8 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WRONG
// WRONG: cannot narrow to "i8"; choose f16 or bf16

// The input is rounded as an operand, and the output is left alone. The second weight, 65536, is
// beyond f16.
// CHECK:      tw.load %in0{{.*}} : f32
// CHECK-NEXT: tw.map cast {{.*}} : f32 -> f16
// CHECK-NEXT: tw.map cast {{.*}} : f16 -> f32
// CHECK:      tw.dot {{.*}} : f32
// CHECK:      tw.graph(%layers
// CHECK-NEXT: tw.weight f16[2, 2] = "003C00000000003C"
// CHECK-NEXT: tw.weight f32[2, 2]
// CHECK-NEXT: tw.launch {{.*}} : f32[n, 2], f16[2, 2] -> f16[n, 2]
// CHECK-NEXT: tw.launch {{.*}} : f16[n, 2], f32[2, 2] -> f32[n, 2]
tw.graph(%layers: f32[n, 2]) {
  %small = tw.weight f32[2, 2] = "0000803F00000000000000000000803F"
  %large = tw.weight f32[2, 2] = "0000804700000000000000000000803F"
  %0 = tw.matmul %layers, %small : f32[n, 2], f32[2, 2] -> f32[n, 2]
  %1 = tw.matmul %0, %large : f32[n, 2], f32[2, 2] -> f32[n, 2]
  tw.output ["y"] %1 : f32[n, 2]
}

// -----

// Scores on their way to a softmax may hold a mask.
// CHECK:      tw.graph(%scores
// CHECK-NEXT: tw.launch {{.*}} -> f32[n, n]
// CHECK-NEXT: tw.launch {{.*}} -> f32[n, n]
tw.graph(%scores: f32[n, n], %mask: f32[n]) {
  %0 = tw.matmul %scores, %scores : f32[n, n], f32[n, n] -> f32[n, n]
  %1 = tw.map add %0, %mask : f32[n, n], f32[n] -> f32[n, n]
  %2 = tw.reduce max %1 over [1] : f32[n, n] -> f32[n, 1]
  %3 = tw.map sub %1, %2 : f32[n, n], f32[n, 1] -> f32[n, n]
  %4 = tw.map exp %3 : f32[n, n]
  tw.output ["y"] %4 : f32[n, n]
}

// -----

// So does what a constant beyond f16 flows into.
// CHECK:      tw.graph(%sentinel
// CHECK-NEXT: tw.launch {{.*}} -> f32[n, n]
// CHECK-NEXT: tw.launch {{.*}} -> f32[n, 1]
tw.graph(%sentinel: f32[n, n], %keep: bool[n]) {
  %lowest = tw.constant f32 = -3.0e38
  %0 = tw.matmul %sentinel, %sentinel : f32[n, n], f32[n, n] -> f32[n, n]
  %1 = tw.map select %keep, %0, %lowest : bool[n], f32[n, n], f32 -> f32[n, n]
  %2 = tw.reduce add %1 over [1] : f32[n, n] -> f32[n, 1]
  %3 = tw.reduce add %1 over [0] : f32[n, n] -> f32[1, n]
  tw.output ["y", "z"] %2, %3 : f32[n, 1], f32[1, n]
}

// -----

// The product is an activation, and its columns' sums are statistics.
// CHECK:      tw.graph(%statistics
// CHECK-NEXT: tw.launch {{.*}} -> f16[n, n]
// CHECK-NEXT: tw.launch {{.*}} -> f32[1, n]
// CHECK-NEXT: tw.launch {{.*}} -> f32[n, n]
tw.graph(%statistics: f32[n, n]) {
  %0 = tw.matmul %statistics, %statistics : f32[n, n], f32[n, n] -> f32[n, n]
  %1 = tw.reduce add %0 over [0] : f32[n, n] -> f32[1, n]
  %2 = tw.map div %0, %1 : f32[n, n], f32[1, n] -> f32[n, n]
  tw.output ["y"] %2 : f32[n, n]
}
