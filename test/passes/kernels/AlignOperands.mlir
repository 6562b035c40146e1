// RUN: rm -rf %t && split-file %s %t && cd %t
// RUN: tenweld-opt across.mlir --tw-fuse --tw-align-operands -o copied.mlir
// RUN: FileCheck %s < copied.mlir
// RUN: tenweld run copied.mlir --input 'a=[[1, 0, 2]]' --input 'c=[[0, 1, 0]]' \
// RUN:   --input 'b=[[1, -2], [30, 40], [5, 6]]' | FileCheck %s --check-prefix=RESULT
// RUN: tenweld-opt odd.mlir --tw-fuse --tw-align-operands | FileCheck %s --check-prefix=ODD
// RUN: tenweld-opt alone.mlir --tw-fuse --tw-align-operands | FileCheck %s --check-prefix=ALONE

// The two products share one copy.
// CHECK: tw.store {{.*}}[32 * d0 + d1] : i8
// CHECK: %[[COPY:.*]] = tw.launch @align{{.*}}(%b) : i8[3, 2] -> i8[2, 32]
// CHECK-NEXT: tw.launch @product{{.*}}(%a, %[[COPY]])
// CHECK-NEXT: tw.launch @product{{.*}}(%c, %[[COPY]])
// RESULT: 11{{.*}}10
// RESULT: 30{{.*}}40

// Many blocks of results read the left operand, but one alone reads the right operand.
// ODD: tw.launch @align(%a) : u8[8, 100] -> u8[8, 128]
// ODD-NOT: tw.launch @align

// ALONE-NOT: @align

//--- across.mlir
tw.graph(%a: u8[1, 3], %c: u8[1, 3], %b: i8[3, 2]) {
  %0 = tw.matmul %a, %b : u8[1, 3], i8[3, 2] -> i32[1, 2]
  %1 = tw.matmul %c, %b : u8[1, 3], i8[3, 2] -> i32[1, 2]
  tw.output ["y", "z"] %0, %1 : i32[1, 2], i32[1, 2]
}

//--- odd.mlir
tw.graph(%a: u8[8, 100], %b: i8[n, 100]) {
  %0 = tw.transpose %b [1, 0] : i8[n, 100] -> i8[100, n]
  %1 = tw.matmul %a, %0 : u8[8, 100], i8[100, n] -> i32[8, n]
  tw.output ["y"] %1 : i32[8, n]
}

//--- alone.mlir
tw.graph(%a: u8[m, 96], %b: i8[n, 96], %x: f16[m, 99], %w: f16[99, n]) {
  %0 = tw.transpose %b [1, 0] : i8[n, 96] -> i8[96, n]
  %1 = tw.matmul %a, %0 : u8[m, 96], i8[96, n] -> i32[m, n]
  %2 = tw.matmul %x, %w : f16[m, 99], f16[99, n] -> f16[m, n]
  tw.output ["y", "z"] %1, %2 : i32[m, n], f16[m, n]
}
