// IR that would read outside a tensor fails before it runs.
// RUN: split-file %s %t
// RUN: tenweld run %t/slice.mlir --input 'x=[[1, 2], [3, 4], [5, 6]]' | FileCheck %s --check-prefix=FITS
// RUN: not tenweld run %t/slice.mlir --input 'x=[[1, 2]]' 2>&1 | FileCheck %s --check-prefix=SLICE
// RUN: not tenweld run %t/reshape.mlir --input 'x=[1, 2]' 2>&1 | FileCheck %s --check-prefix=RESHAPE
// RUN: not tenweld run %t/lookup.mlir --input 'x=[1, 2]' 2>&1 | FileCheck %s --check-prefix=LOOKUP

//--- slice.mlir
// FITS: y: f32[2] = [1, 4]
// SLICE: 5 <= 2 * n, but n is 1
tw.graph(%x: f32[n, 2]) {
  %0 = tw.transpose %x [1, 0] : f32[n, 2] -> f32[2, n]
  %1 = tw.reshape %0 : f32[2, n] -> f32[2 * n]
  %2 = tw.slice %1 from [0] by [4] : f32[2 * n] -> f32[2]
  tw.output ["y"] %2 : f32[2]
}

//--- reshape.mlir
// RESHAPE: 6 <= n, but n is 2
tw.graph(%x: f32[n]) {
  %0 = tw.reshape %x : f32[n] -> f32[2, 3]
  tw.output ["y"] %0 : f32[2, 3]
}

//--- lookup.mlir
// LOOKUP: kernel @k {{stays inside|reaches outside}} its f32[n]
tw.kernel @k(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.constant i64 = 1
  %1 = tw.lookup %x[0] at %0 below [2] times [-100000000000] : f32
  tw.store %1, %y[d0] : f32
}
tw.graph(%x: f32[n]) {
  %0 = tw.launch @k(%x) : f32[n] -> f32[n]
  tw.output ["y"] %0 : f32[n]
}
