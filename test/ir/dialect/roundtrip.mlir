// Both the custom and the generic form read back to the same text.
// RUN: tenweld-opt %s | tenweld-opt | FileCheck %s
// RUN: tenweld-opt %s --mlir-print-op-generic | tenweld-opt | FileCheck %s

// CHECK:      tw.kernel @k(%in0: f32, %in1: i64) -> (%out0: f32) over [n, 4]
// CHECK-NEXT:     schedule #tw.rows<lanes = 4, in_registers = true, accumulators = 1, task_size = 64>
// CHECK-NEXT:   %0 = tw.load %in1[d0] : i64
// CHECK-NEXT:   %1 = tw.lookup %in0[d1] at %0 below [10] times [4] : f32
// CHECK-NEXT:   %2 = tw.fold max %1 over [1] : f32
// CHECK-NEXT:   tw.store %2, %out0[d0] : f32
tw.kernel @k(%table: f32, %ids: i64) -> (%y: f32) over [n, 4]
    schedule #tw.rows<lanes = 4, in_registers = true, accumulators = 1, task_size = 64> {
  %0 = tw.load %ids[d0] : i64
  %1 = tw.lookup %table[d1] at %0 below [10] times [4] : f32
  %2 = tw.fold max %1 over [1] : f32
  tw.store %2, %y[d0] : f32
}

// Any text can name an input or a dimension.
// CHECK: tw.graph(%x: f32[n, "past + 1", "d0"], "a/b:0" %{{.+}}: i64[n])
tw.graph(%x: f32[n, "past + 1", "d0"], "a/b:0" %ids: i64[n]) {
  // CHECK-NEXT: tw.guard 2 * n + n * n + 1 le 512
  tw.guard (n + 1) * (1 + n) le 512
  // CHECK-NEXT: tw.iota -n + 3 * (d0 floordiv 2) + min(n, 4) : i64[n mod 3]
  %0 = tw.iota min(n, 4) - n + d0 floordiv 2 * 3 : i64[(n + 6) mod 3]
  // CHECK-NEXT: tw.constant f32[4] = [1.000000e-01, -0.000000e+00, 0x7F800000, 0x7FC00000]
  %1 = tw.constant f32[4] = [0.1, -0.0, 0x7F800000, 0x7FC00000]
  // CHECK-NEXT: tw.constant i64[2] = [-9223372036854775808, 9223372036854775807]
  %2 = tw.constant i64[2] = [-9223372036854775808, 9223372036854775807]
  // CHECK-NEXT: tw.constant u64 = 18446744073709551615
  %3 = tw.constant u64 = 18446744073709551615
  // CHECK-NEXT: tw.constant bool[2] = [true, false]
  %4 = tw.constant bool[2] = [true, false]
  // CHECK-NEXT: tw.constant f64[0, n] = []
  %5 = tw.constant f64[0, n] = []
  // CHECK-NEXT: tw.weight u8[2] = "01FF"
  %6 = tw.weight u8[2] = "01ff"
  // CHECK-NEXT: tw.weight f32[10, 4] = "/{{.*}}roundtrip.mlir" at 3
  %7 = tw.weight f32[10, 4] = "roundtrip.mlir" at 3
  // CHECK-NEXT: tw.launch @k(%7, %{{.+}}) blame ["node"] : f32[10, 4], i64[n] -> f32[n]
  %8 = tw.launch @k(%7, %ids) blame ["node"] : f32[10, 4], i64[n] -> f32[n]
  tw.output ["y"] %8 : f32[n]
}
