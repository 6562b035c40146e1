// A residual block: no launch pads, copies or adds, and the results are the interpreter's.
// RUN: tenweld compile %s --arch x86-64-v4 --emit kernels -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: tenweld check %s --size n=2 --size h=5
// RUN: tenweld check %t.mlir --size n=1 --size h=9

// The first convolution stores its result inside the border that the second needs.
// CHECK:      tw.kernel @conv
// CHECK-NEXT: schedule #tw.product<
// CHECK-COUNT-5: tw.store
// CHECK:      tw.kernel @conv
// CHECK-NEXT: schedule #tw.window<
// CHECK:      tw.fold add
// CHECK:      tw.graph
// CHECK-COUNT-2: tw.launch
// CHECK-NOT:  tw.launch
tw.graph(%x: f32[n, h, 9, 5], %w: f32[1, 3, 5, 19], %taps: f32[3, 3, 1, 19]) {
  %zero = tw.constant f32 = 0.0
  %0 = tw.conv %x, %w by [1, 1] dilated [1, 1] groups 1
      : f32[n, h, 9, 5], f32[1, 3, 5, 19] -> f32[n, h, 7, 19]
  %1 = tw.map max %0, %zero : f32[n, h, 7, 19], f32 -> f32[n, h, 7, 19]
  %2 = tw.pad %1 with %zero before [0, 1, 1, 0] : f32[n, h, 7, 19], f32 -> f32[n, h + 2, 9, 19]
  %3 = tw.conv %2, %taps by [1, 1] dilated [1, 1] groups 19
      : f32[n, h + 2, 9, 19], f32[3, 3, 1, 19] -> f32[n, h, 7, 19]
  %4 = tw.map add %3, %1 : f32[n, h, 7, 19]
  tw.output ["y"] %4 : f32[n, h, 7, 19]
}
