// RUN: rm -rf %t && split-file %s %t && cd %t
// DEFINE: %{emit} = tenweld compile --device cuda --arch sm_90a --emit kernels -o -

// The norm moves behind the launch that does not need it, and its input keeps its slot until the
// product has ended.
// RUN: %{emit} norm.mlir --dim m=1 | tee one.mlir | FileCheck %s --check-prefix=ROW
// ROW:      tw.launch @scan{{.*}} slots [0]
// ROW-NEXT: tw.launch @sort
// ROW-NEXT: tw.launch @reduce{{.*}} slots [1] {tw.prologue}
// ROW-NEXT: tw.launch @product{{.*}} slots [2]

// Several rows stay apart, and so do symbolic ones without a cache. Other devices drop the mark.
// RUN: %{emit} norm.mlir --dim m=2 | FileCheck %s --check-prefix=APART
// RUN: %{emit} norm.mlir | FileCheck %s --check-prefix=APART
// RUN: %{emit} one.mlir --disable fuse | FileCheck %s --check-prefix=APART
// RUN: tenweld compile one.mlir --emit kernels -o - | FileCheck %s --check-prefix=APART
// APART:     tw.graph
// APART-NOT: tw.prologue

//--- norm.mlir
tw.graph(%x: f16[m, 128], %w: f16[128, 128]) {
  %sums = tw.scan add %x along 1 : f16[m, 128]
  %top = tw.reduce max %sums over [1] : f16[m, 128] -> f16[m, 1]
  %normed = tw.map div %sums, %top : f16[m, 128], f16[m, 1] -> f16[m, 128]
  %order = tw.sort %sums along 1 : f16[m, 128] -> i64[m, 128]
  %0 = tw.matmul %normed, %w : f16[m, 128], f16[128, 128] -> f16[m, 128]
  %1 = tw.scan add %0 along 1 : f16[m, 128]
  tw.output ["y", "order"] %1, %order : f16[m, 128], i64[m, 128]
}
