// RUN: tenweld-opt %s --split-input-file --tw-fuse | FileCheck %s

// Views become index maps, and indices that move as one are joined.
// CHECK:      tw.kernel @map(%in0: f32, %in1: f32) -> (%out0: f32) over [4, n, 6]
// CHECK-NEXT:   tw.load %in0[6 * d0 + 24 * d1 + d2]
// CHECK-NEXT:   tw.map exp
// CHECK-NEXT:   tw.load %in1[d2]
// CHECK:        tw.store %{{.+}}, %out0[6 * n * d0 + 6 * d1 + d2]
// CHECK:      tw.graph(%views
// CHECK-NEXT:   tw.launch @map(%views, %b)
// CHECK-NEXT:   tw.output
tw.graph(%views: f32[n, 24], %b: f32[6]) {
  %0 = tw.map exp %views : f32[n, 24]
  %1 = tw.reshape %0 : f32[n, 24] -> f32[n, 4, 6]
  %2 = tw.transpose %1 [1, 0, 2] : f32[n, 4, 6] -> f32[4, n, 6]
  %3 = tw.map add %2, %b : f32[4, n, 6], f32[6] -> f32[4, n, 6]
  tw.output ["y"] %3 : f32[4, n, 6]
}

// -----

// A norm in any spelling is one kernel, here over groups of channels. A value inside it that is
// also an output is its second result.
// CHECK:      tw.kernel @reduce{{.*}} -> (%out0: f32, %out1: f32) over [2 * n, 12]
// CHECK:        tw.fold add %{{.+}} over [1]
// CHECK:      tw.graph(%norm
// CHECK-NEXT:   tw.launch
// CHECK-NEXT:   tw.output
tw.graph(%norm: f32[n, 8, 3], %r: f32[n, 8, 3]) {
  %0 = tw.map add %norm, %r : f32[n, 8, 3]
  %1 = tw.reshape %0 : f32[n, 8, 3] -> f32[n, 2, 12]
  %2 = tw.reduce add %1 over [2] : f32[n, 2, 12] -> f32[n, 2, 1]
  %3 = tw.map sub %1, %2 : f32[n, 2, 12], f32[n, 2, 1] -> f32[n, 2, 12]
  %4 = tw.reshape %3 : f32[n, 2, 12] -> f32[n, 8, 3]
  %5 = tw.map tanh %4 : f32[n, 8, 3]
  tw.output ["y", "sum"] %5, %0 : f32[n, 8, 3], f32[n, 8, 3]
}

// -----

// What is computed from a row's reduction, and needed later too, is a further result of the kernel
// that reduces. So is a norm's result, although a product comes before the norm.
// CHECK:      tw.graph(%statistic
// CHECK-NEXT:   tw.launch @product
// CHECK-NEXT:   %{{.+}}:3 = tw.launch @reduce({{.*}} -> f32[n, 8], f32[n, 1], f32[n, 8]
// CHECK-NEXT:   tw.launch @product
// CHECK-NEXT:   tw.output
tw.graph(%statistic: f32[n, 8], %w: f32[8, 8]) {
  %0 = tw.matmul %statistic, %w : f32[n, 8], f32[8, 8] -> f32[n, 8]
  %1 = tw.reduce add %0 over [1] : f32[n, 8] -> f32[n, 1]
  %normed = tw.map div %0, %1 : f32[n, 8], f32[n, 1] -> f32[n, 8]
  %2 = tw.reduce max %normed over [1] : f32[n, 8] -> f32[n, 1]
  %scale = tw.map sqrt %2 : f32[n, 1]
  %3 = tw.map div %normed, %scale : f32[n, 8], f32[n, 1] -> f32[n, 8]
  %4 = tw.matmul %3, %w : f32[n, 8], f32[8, 8] -> f32[n, 8]
  %5 = tw.map mul %4, %scale : f32[n, 8], f32[n, 1] -> f32[n, 8]
  %6 = tw.map add %5, %normed : f32[n, 8]
  tw.output ["y"] %6 : f32[n, 8]
}

// -----

// A reduction over a leading axis would be repeated for each row, so it is stored.
// CHECK:      tw.graph(%columns
// CHECK-NEXT:   %0 = tw.launch @reduce(%columns) : f32[n, 8] -> f32[1, 8]
// CHECK-NEXT:   tw.launch @map(%columns, %0)
tw.graph(%columns: f32[n, 8]) {
  %0 = tw.reduce add %columns over [0] : f32[n, 8] -> f32[1, 8]
  %1 = tw.map sub %columns, %0 : f32[n, 8], f32[1, 8] -> f32[n, 8]
  tw.output ["y"] %1 : f32[n, 8]
}

// -----

// A map between two products is the first one's epilogue. A scale on an input is a prologue.
// CHECK:      tw.kernel @product(
// CHECK:        tw.map mul
// CHECK:        tw.dot
// CHECK:        tw.map erf
// CHECK:      tw.kernel @product_
// CHECK-NOT:    tw.map
// CHECK:      tw.graph(%layers
// CHECK-COUNT-2: tw.launch
// CHECK-NEXT:   tw.output
tw.graph(%layers: f32[n, 8], %w: f32[8, 8]) {
  %half = tw.constant f32 = 0.5
  %0 = tw.map mul %layers, %half : f32[n, 8], f32 -> f32[n, 8]
  %1 = tw.matmul %0, %w : f32[n, 8], f32[8, 8] -> f32[n, 8]
  %2 = tw.map erf %1 : f32[n, 8]
  %3 = tw.matmul %2, %w : f32[n, 8], f32[8, 8] -> f32[n, 8]
  tw.output ["y"] %3 : f32[n, 8]
}

// -----

// Left out of a product: an epilogue that widens the result, and a costly prologue.
// CHECK:      tw.graph(%widened
// CHECK-NEXT:   tw.launch @map(%widened)
// CHECK-NEXT:   tw.launch @product({{.*}} -> f32[n, 8]
// CHECK-NEXT:   tw.launch @map_{{.*}} -> f32[3, n, 8]
tw.graph(%widened: f32[n, 8], %w: f32[8, 8], %b: f32[3, 1, 8]) {
  %0 = tw.map exp %widened : f32[n, 8]
  %1 = tw.matmul %0, %w : f32[n, 8], f32[8, 8] -> f32[n, 8]
  %2 = tw.map add %1, %b : f32[n, 8], f32[3, 1, 8] -> f32[3, n, 8]
  tw.output ["y"] %2 : f32[3, n, 8]
}

// -----

// Attention is one kernel. It reads and writes the heads through strides, and computes its causal
// mask instead of storing it.
// CHECK:      tw.kernel @attention(%in0: f32) -> (%out0: f32) over [s, 2, 8, s, 8]
// CHECK:        tw.iota
// CHECK:        tw.load %in0[16 * d0 + 8 * d1 + d4]
// CHECK:        tw.load %in0[8 * d1 + 16 * d3 + d4]
// CHECK:        tw.dot %{{.+}} over [4]
// CHECK:        tw.softmax %{{.+}} over [3] :
// CHECK:        tw.dot %{{.+}} over [3]
// CHECK:        tw.store %{{.+}}, %out0[16 * d0 + 8 * d1 + d2]
// CHECK:      tw.graph(%heads
// CHECK-NEXT:   %0 = tw.launch @attention(%heads) : f32[s, 16] -> f32[s, 16]
// CHECK-NEXT:   tw.launch @product(%0, %w)
tw.graph(%heads: f32[s, 16], %w: f32[16, 16]) {
  %hidden = tw.constant f32 = 0xFF800000
  %row = tw.iota d0 : i64[s, 1]
  %column = tw.iota d0 : i64[s]
  %seen = tw.map le %column, %row : i64[s], i64[s, 1] -> bool[s, s]
  %0 = tw.reshape %heads : f32[s, 16] -> f32[s, 2, 8]
  %1 = tw.transpose %0 [1, 0, 2] : f32[s, 2, 8] -> f32[2, s, 8]
  %2 = tw.transpose %0 [1, 2, 0] : f32[s, 2, 8] -> f32[2, 8, s]
  %3 = tw.matmul %1, %2 : f32[2, s, 8], f32[2, 8, s] -> f32[2, s, s]
  %4 = tw.map select %seen, %3, %hidden : bool[s, s], f32[2, s, s], f32 -> f32[2, s, s]
  %5 = tw.reduce max %4 over [2] : f32[2, s, s] -> f32[2, s, 1]
  %6 = tw.map sub %4, %5 : f32[2, s, s], f32[2, s, 1] -> f32[2, s, s]
  %7 = tw.map exp %6 : f32[2, s, s]
  %8 = tw.reduce add %7 over [2] : f32[2, s, s] -> f32[2, s, 1]
  %9 = tw.map div %7, %8 : f32[2, s, s], f32[2, s, 1] -> f32[2, s, s]
  %10 = tw.matmul %9, %1 : f32[2, s, s], f32[2, s, 8] -> f32[2, s, 8]
  %11 = tw.transpose %10 [1, 0, 2] : f32[2, s, 8] -> f32[s, 2, 8]
  %12 = tw.reshape %11 : f32[s, 2, 8] -> f32[s, 16]
  %13 = tw.matmul %12, %w : f32[s, 16], f32[16, 16] -> f32[s, 16]
  tw.output ["y"] %13 : f32[s, 16]
}

// -----

// Not attention: weights that are also an output, and a softmax over the queries.
// CHECK-NOT:  tw.softmax
// CHECK:      tw.graph(%unfused
tw.graph(%unfused: f32[s, s]) {
  %0 = tw.matmul %unfused, %unfused : f32[s, s], f32[s, s] -> f32[s, s]
  %1 = tw.reduce max %0 over [1] : f32[s, s] -> f32[s, 1]
  %2 = tw.map sub %0, %1 : f32[s, s], f32[s, 1] -> f32[s, s]
  %3 = tw.map exp %2 : f32[s, s]
  %4 = tw.reduce add %3 over [1] : f32[s, s] -> f32[s, 1]
  %5 = tw.map div %3, %4 : f32[s, s], f32[s, 1] -> f32[s, s]
  %6 = tw.matmul %5, %unfused : f32[s, s], f32[s, s] -> f32[s, s]
  %7 = tw.reduce max %6 over [0] : f32[s, s] -> f32[1, s]
  %8 = tw.map sub %6, %7 : f32[s, s], f32[1, s] -> f32[s, s]
  %9 = tw.map exp %8 : f32[s, s]
  %10 = tw.reduce add %9 over [0] : f32[s, s] -> f32[1, s]
  %11 = tw.map div %9, %10 : f32[s, s], f32[1, s] -> f32[s, s]
  %12 = tw.matmul %11, %unfused : f32[s, s], f32[s, s] -> f32[s, s]
  tw.output ["y", "weights"] %12, %5 : f32[s, s], f32[s, s]
}

// -----

// The launch knows which node to blame for a lookup. Outputs that no kernel writes are copied.
// CHECK:      tw.lookup %in1[d1] at %0 below [10] times [4]
// CHECK:      tw.graph(%ids
// CHECK-NEXT:   %0 = tw.launch @map(%ids, %table) blame ["embedding"]
// CHECK-NEXT:   %1 = tw.launch @copy(%0)
// CHECK-NEXT:   %2 = tw.launch @copy_{{.+}}(%ids)
tw.graph(%ids: i64[n, 1], %table: f32[10, 4]) {
  %0 = tw.gather %table[%ids] axes [-1, 1] : f32[10, 4], i64[n, 1] -> f32[n, 4] loc("embedding")
  tw.output ["y", "again", "ids"] %0, %0, %ids : f32[n, 4], f32[n, 4], i64[n, 1]
}

// -----

// A norm of each group is one kernel, although its heads are merged again and its scale is computed.
// CHECK-LABEL: tw.graph(%groups
// CHECK-NEXT:  tw.launch
// CHECK-NEXT:  tw.output
tw.graph(%groups: f32[n, 2, 8], %scale: f32[16]) {
  %one = tw.constant f32 = 1.0
  %0 = tw.reduce add %groups over [2] : f32[n, 2, 8] -> f32[n, 2, 1]
  %1 = tw.map sqrt %0 : f32[n, 2, 1]
  %2 = tw.map div %groups, %1 : f32[n, 2, 8], f32[n, 2, 1] -> f32[n, 2, 8]
  %3 = tw.reshape %2 : f32[n, 2, 8] -> f32[n, 16]
  %4 = tw.map add %scale, %one : f32[16], f32 -> f32[16]
  %5 = tw.map mul %3, %4 : f32[n, 16], f32[16] -> f32[n, 16]
  tw.output ["y"] %5 : f32[n, 16]
}

// -----

// A batch's rows run across its images, so they take three kernels. None stores the difference.
// CHECK-LABEL: tw.graph(%images
// CHECK-NEXT:  %0 = tw.launch @{{.+}}(%images) : {{.+}} -> f32[1, 4, 1]
// CHECK-NEXT:  %1 = tw.launch @{{.+}}(%images, %0) : {{.+}} -> f32[1, 4, 1]
// CHECK-NEXT:  %2 = tw.launch @{{.+}}(%images, %0, %1)
// CHECK-NEXT:  tw.output
tw.graph(%images: f32[n, 4, 9]) {
  %0 = tw.reduce add %images over [0, 2] : f32[n, 4, 9] -> f32[1, 4, 1]
  %1 = tw.map sub %images, %0 : f32[n, 4, 9], f32[1, 4, 1] -> f32[n, 4, 9]
  %2 = tw.map mul %1, %1 : f32[n, 4, 9]
  %3 = tw.reduce add %2 over [0, 2] : f32[n, 4, 9] -> f32[1, 4, 1]
  %4 = tw.map div %1, %3 : f32[n, 4, 9], f32[1, 4, 1] -> f32[n, 4, 9]
  tw.output ["y"] %4 : f32[n, 4, 9]
}
