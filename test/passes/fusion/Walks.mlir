// Scatters, scans and sorts through fusion and tiling. The text reads back, and means the same.
// RUN: tenweld-opt %s --mlir-print-op-generic | tenweld-opt --tw-fuse --tw-tile=arch=x86-64-v3 --tw-plan-memory -o %t.mlir
// RUN: tenweld-opt %t.mlir | FileCheck %s
// RUN: tenweld check %t.mlir --size=b=3 --size=s=70

// CHECK:      tw.kernel @sort{{.+}} over [b, 2, s]
// CHECK:        tw.order %{{.+}} over [2] places [1] descending : f32 -> i64

// The maps before and after a scan join it.
// CHECK:      tw.kernel @scan(%in0: f32) -> (%out0: f32, %out1: f32) over [b, s]
// CHECK-NEXT:     schedule #tw.walk<lanes = 8, task_size = 8192>
// CHECK:        tw.map abs
// CHECK-NEXT:   tw.prefix add %{{.+}} over [1] exclusive : f32
// CHECK-NEXT:   tw.map sqrt

// Only the updates of one row can collide.
// CHECK:      tw.kernel @scatter{{.+}} over [b, 2]
// CHECK:        tw.update max %{{.+}}, %out0[s * d0] at %{{.+}} below [s] times [1] over [1] : f32

// CHECK:      tw.graph
// The sums are needed as they are, so they are stored twice. The second scatter needs no copy.
// CHECK:        %[[SUMS:.+]]:2 = tw.launch @scan(%x) slots [-1, -1]
// CHECK-NEXT:   %[[ONCE:.+]] = tw.launch @scatter{{.+}} slots [-1] {{.+}} into %[[SUMS]]#0
// CHECK-NEXT:   tw.launch @scatter{{.+}} slots [-1] {{.+}} into %[[ONCE]]
// CHECK:        tw.guard 2 le s
tw.graph(%x: f32[b, s], %u: f32[b, 2]) {
  %0 = tw.map abs %x : f32[b, s]
  %1 = tw.scan add %0 along 1 exclusive : f32[b, s]
  %2 = tw.map sqrt %1 : f32[b, s]
  %3 = tw.sort %x along 1 descending : f32[b, s] -> i64[b, 2]
  %4 = tw.scatter max %u to %2[%3] axes [0, -1] : f32[b, 2], i64[b, 2] -> f32[b, s]
  %5 = tw.scatter %u to %4[%3] axes [0, -1] : f32[b, 2], i64[b, 2] -> f32[b, s]
  tw.output ["sums", "y"] %2, %5 : f32[b, s], f32[b, s]
}
