// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-merge-products | FileCheck %s

// Each product keeps its width and its epilogue.
// CHECK:      tw.kernel @products{{.*}} -> (%out0: f32, %out1: f32) over [n, 2, 2, 3]
// CHECK:        tw.map exp
// CHECK-NEXT:   tw.store %{{.+}}, %out0[2 * d0 + d2]
// CHECK:        tw.dot
// CHECK-NEXT:   tw.store %{{.+}}, %out1[3 * d0 + d3]
// CHECK:      tw.graph(%shared
// CHECK:        %[[BOTH:.+]]:2 = tw.launch @products(%shared,
// CHECK-NEXT:   tw.output ["q", "k"] %[[BOTH]]#0, %[[BOTH]]#1
tw.graph(%shared: f32[n, 2]) {
  %wq = tw.constant f32[2, 2] = [1.0, 2.0, 3.0, 4.0]
  %0 = tw.matmul %shared, %wq : f32[n, 2], f32[2, 2] -> f32[n, 2]
  %1 = tw.map exp %0 : f32[n, 2]
  %wk = tw.constant f32[2, 3] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
  %2 = tw.matmul %shared, %wk : f32[n, 2], f32[2, 3] -> f32[n, 3]
  tw.output ["q", "k"] %1, %2 : f32[n, 2], f32[n, 3]
}

// -----

// Left alone: a product whose epilogue needs the other's result, one that reads the operand
// transposed, and one whose right operand is no weight.
// CHECK-NOT:     @products
// CHECK:         tw.graph(%kept
// CHECK-COUNT-4: tw.launch @product{{(_[0-9]+)?}}(
tw.graph(%kept: f32[2, 2], %v: f32[2, 2]) {
  %w = tw.constant f32[2, 2] = [1.0, 2.0, 3.0, 4.0]
  %0 = tw.matmul %kept, %w : f32[2, 2], f32[2, 2] -> f32[2, 2]
  %1 = tw.matmul %kept, %w : f32[2, 2], f32[2, 2] -> f32[2, 2]
  %2 = tw.map mul %1, %0 : f32[2, 2]
  %3 = tw.transpose %kept [1, 0] : f32[2, 2] -> f32[2, 2]
  %4 = tw.matmul %3, %w : f32[2, 2], f32[2, 2] -> f32[2, 2]
  %5 = tw.matmul %kept, %v : f32[2, 2], f32[2, 2] -> f32[2, 2]
  tw.output ["a", "b", "c", "d"] %0, %2, %4, %5 : f32[2, 2], f32[2, 2], f32[2, 2], f32[2, 2]
}

// -----

// Quantised weights of one kind are merged too, with their depth in blocks. They are never stored,
// even where two products read them. The plain weight's product stays apart.
// CHECK:      tw.kernel @products{{.*}} -> (%out0: f32, %out1: f32) over [n, 2, 4, 2, 2]
// CHECK:        tw.field %in1[4 * d1 + d2 + 8 * d3] bits 4
// CHECK:        tw.dot %{{.+}} over [1, 2]
// CHECK:        tw.field %in1[4 * d1 + d2 + 8 * d4] bits 4
// CHECK:        tw.dot %{{.+}} over [1, 2]
// CHECK:      tw.graph(%codes
// CHECK-NOT:    tw.launch
// CHECK:        tw.launch @products(%codes,
// CHECK-NOT:    tw.launch
// CHECK:        tw.launch @product{{(_[0-9]+)?}}(%codes,
// CHECK-NEXT:   tw.output
tw.graph(%codes: f32[n, 8]) {
  %bytes = tw.constant u8[8] = [1, 2, 3, 4, 5, 6, 7, 8]
  %scales = tw.constant f32[2, 2, 1] = [1.0, 2.0, 3.0, 4.0]
  %plain = tw.constant f32[8, 2] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0,
                                    1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
  %0 = tw.unpack %bytes bits 4 : u8[8] -> u8[2, 2, 4]
  %1 = tw.map cast %0 : u8[2, 2, 4] -> f32[2, 2, 4]
  %2 = tw.map mul %1, %scales : f32[2, 2, 4], f32[2, 2, 1] -> f32[2, 2, 4]
  %3 = tw.reshape %2 : f32[2, 2, 4] -> f32[2, 8]
  %w = tw.transpose %3 [1, 0] : f32[2, 8] -> f32[8, 2]
  %4 = tw.matmul %codes, %w : f32[n, 8], f32[8, 2] -> f32[n, 2]
  %5 = tw.matmul %codes, %w : f32[n, 8], f32[8, 2] -> f32[n, 2]
  %6 = tw.matmul %codes, %plain : f32[n, 8], f32[8, 2] -> f32[n, 2]
  tw.output ["a", "b", "c"] %4, %5, %6 : f32[n, 2], f32[n, 2], f32[n, 2]
}
