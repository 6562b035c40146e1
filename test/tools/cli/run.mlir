// RUN: split-file %s %t

// RUN: tenweld run %t/product.mlir --input 'a=[[1, 2], [3, 4]]' --input 'b=[[5,6],[7,8]]' \
// RUN:   | FileCheck %s --check-prefix=PRODUCT --match-full-lines
// PRODUCT: y: f32[2, 2] = {{\[}}[19, 22], [43, 50]]

// Options may come before the model.
// RUN: tenweld run --input 'f=[nan, -inf, 0.1, 1e-7]' --input 'i=[-9223372036854775808]' \
// RUN:   --input 'b=[true, 0]' --input a=b=-2.5 %t/types.mlir \
// RUN:   | FileCheck %s --check-prefix=TYPES --match-full-lines
// TYPES:      f: f32[4] = [nan, inf, -0.1, -1e-07]
// TYPES-NEXT: i: i64[1] = [-9223372036854775808]
// TYPES-NEXT: b: bool[2] = [false, true]
// TYPES-NEXT: s: f64 = -2.5

// RUN: tenweld run %t/large.mlir | FileCheck %s --check-prefix=LARGE --match-full-lines
// LARGE: y: i64[2, 200] = {{\[}}[0, 1, 2, ..., 197, 198, 199], [200, 201, 202, ..., 397, 398, 399]]

// One seed gives one result, and another gives another.
// RUN: tenweld run %t/product.mlir --seed 1 > %t/first
// RUN: tenweld run %t/product.mlir --seed 1 | diff %t/first -
// RUN: tenweld run %t/product.mlir --seed 2 | grep ^y: > %t/second
// RUN: not grep -F -f %t/second %t/first
// RUN: FileCheck %s --check-prefix=RANDOM < %t/first
// RANDOM:      random inputs (seed 1): a f32[7, 2], b f32[2, 7]
// RANDOM-NEXT: default sizes (set them with --size): m=7, n=7
// RANDOM-NEXT: y: f32[7, 7] =

// RUN: tenweld run %t/product.mlir --seed 1 --size m=0 --dim n=3 \
// RUN:   | FileCheck %s --check-prefix=SIZED
// SIZED:      random inputs (seed 1): a f32[0, 2], b f32[2, 3]
// SIZED-NEXT: y: f32[0, 3] = []

// RUN: not tenweld run %t/product.mlir --input 'a=[[1, 2], [3]]' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=RAGGED
// RAGGED: error: input "a": the lists along axis 1 have lengths 2 and 1

// RUN: not tenweld run %t/product.mlir --input 'a=[[1 2]]' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=COMMA
// COMMA: error: input "a": expected ',' or ']' at '2]]'

// RUN: not tenweld run %t/types.mlir --input 'i=[1.5]' 2>&1 | FileCheck %s --check-prefix=VALUE
// VALUE: error: input "i": '1.5' is not a value of type i64

//--- product.mlir
tw.graph(%a: f32[m, 2], %b: f32[2, n]) {
  %0 = tw.matmul %a, %b : f32[m, 2], f32[2, n] -> f32[m, n]
  tw.output ["y"] %0 : f32[m, n]
}

//--- types.mlir
tw.graph(%f: f32[4], %i: i64[1], %b: bool[2], "a=b" %s: f64) {
  %0 = tw.map neg %f : f32[4]
  %1 = tw.map not %b : bool[2]
  tw.output ["f", "i", "b", "s"] %0, %i, %1, %s : f32[4], i64[1], bool[2], f64
}

//--- large.mlir
tw.graph() {
  %0 = tw.iota 200 * d0 + d1 : i64[2, 200]
  tw.output ["y"] %0 : i64[2, 200]
}
