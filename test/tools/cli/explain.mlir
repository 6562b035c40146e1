// RUN: tenweld explain %s --size n=100 | FileCheck %s
// CHECK:      kernels 3, in 3 launches
// Two tensors of 100 by 64 floats and one of 100, each written and read.
// CHECK-NEXT: saved 103.2 kB of reading and writing
// CHECK-NEXT: arena 51.2 kB

// CHECK:      product, 1 launch
// CHECK-NEXT:   nodes "up/MatMul", "up/Tanh"
// CHECK-NEXT:   schedule #tw.product<
// CHECK-NEXT:   saves 51.2 kB
// CHECK-NEXT:   not fused with product_1, after "up/Tanh":
// CHECK-NEXT:     it is an operand of a product, which would compute it again

// CHECK:      product_1, 1 launch
// CHECK:        saves 0 bytes
// CHECK-NEXT:   not fused with reduce, after "down\n\x1b[2J":
// CHECK-NEXT:     the next kernel reduces whole rows, and a product makes its results in tiles

// CHECK:      reduce, 1 launch
// CHECK:        saves 52.0 kB
// CHECK-NOT:    not fused

// RUN: tenweld explain %s --disable fuse | FileCheck %s --check-prefix=OFF
// OFF: saved 0 bytes
// OFF: fusion is turned off

tw.graph(%x: f32[n, 64], %w: f32[64, 64]) {
  %0 = tw.matmul %x, %w : f32[n, 64], f32[64, 64] -> f32[n, 64] loc("up/MatMul")
  %1 = tw.map tanh %0 : f32[n, 64] loc("up/Tanh")
  %2 = tw.matmul %1, %w : f32[n, 64], f32[64, 64] -> f32[n, 64] loc("down\0A\1B[2J")
  %3 = tw.map abs %2 : f32[n, 64]
  %4 = tw.reduce add %3 over [1] : f32[n, 64] -> f32[n, 1]
  %5 = tw.map sqrt %4 : f32[n, 1]
  tw.output ["y"] %5 : f32[n, 1]
}
