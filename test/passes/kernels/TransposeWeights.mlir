// RUN: rm -rf %t && split-file %s %t && cd %t
// RUN: tenweld-opt product.mlir --tw-fuse --tw-transpose-weights -o transposed.mlir
// RUN: FileCheck %s < transposed.mlir
// RUN: tenweld run product.mlir --input 'x=[[1, 0, 0, 2]]' | FileCheck %s --check-prefix=RESULT
// RUN: tenweld run transposed.mlir --input 'x=[[1, 0, 0, 2]]' | FileCheck %s --check-prefix=RESULT
// RUN: tenweld-opt odd.mlir --tw-fuse --tw-transpose-weights | FileCheck %s --check-prefix=ODD
// RUN: tenweld-opt product.mlir --tw-fuse --tw-transpose-weights=tf32=false \
// RUN:   | FileCheck %s --check-prefix=KEPT
// RUN: tenweld-opt bytes.mlir --tw-fuse --tw-transpose-weights=tf32=false -o padded.mlir
// RUN: FileCheck %s --check-prefix=BYTES < padded.mlir
// RUN: tenweld run padded.mlir --input 'x=[[1, 0, 2]]' | FileCheck %s --check-prefix=SUMS

// CHECK: tw.load %in1[4 * d1 + d2]
// CHECK: tw.weight f32[2, 4]
// RESULT: 15{{.*}}18

// No row of three floats after the first would start on 16 bytes.
// ODD: tw.load %in1[d1 + 2 * d2]

// KEPT: tw.weight f32[4, 2]

// A weight that is also read in another way keeps its old bytes for that use.
// BYTES: tw.load %in1[16 * d1 + d2]
// BYTES: tw.weight i8[2, 16]
// SUMS: 11{{.*}}-10
// SUMS: 1{{.*}}2{{.*}}3{{.*}}4{{.*}}5{{.*}}-6

//--- bytes.mlir
tw.graph(%x: u8[m, 3]) {
  %w = tw.weight i8[3, 2] = "0102030405FA"
  %0 = tw.matmul %x, %w : u8[m, 3], i8[3, 2] -> i32[m, 2]
  %1 = tw.reshape %w : i8[3, 2] -> i8[6]
  tw.output ["y", "w"] %0, %1 : i32[m, 2], i8[6]
}

//--- product.mlir
// The weights count from 1.
tw.graph(%x: f32[m, 4]) {
  %w = tw.weight f32[4, 2] = "0000803F0000004000004040000080400000A0400000C0400000E04000000041"
  %0 = tw.matmul %x, %w : f32[m, 4], f32[4, 2] -> f32[m, 2]
  tw.output ["y"] %0 : f32[m, 2]
}

//--- odd.mlir
tw.graph(%x: f32[m, 3]) {
  %w = tw.weight f32[3, 2] = "0000803F0000004000004040000080400000A0400000C040"
  %0 = tw.matmul %x, %w : f32[m, 3], f32[3, 2] -> f32[m, 2]
  tw.output ["y"] %0 : f32[m, 2]
}
