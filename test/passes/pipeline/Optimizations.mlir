// Each optimisation can be turned off by name, in `tenweld-opt` and in the compiler alike.
// DEFINE: %{opt} = tenweld-opt %s --tw-compile

// RUN: %{opt}='arch=x86-64-v3' | FileCheck %s --check-prefix=ALL
// ALL:      schedule #tw.product<
// ALL:      arena [256 * n, 256 * n] {
// ALL-COUNT-4: tw.launch @product(
// ALL-NOT:  tw.launch

// RUN: %{opt}='arch=x86-64-v3 disable=fuse' | FileCheck %s --check-prefix=FUSE
// RUN: tenweld compile %s --disable fuse --emit kernels -o - | FileCheck %s --check-prefix=FUSE
// RUN: env TENWELD_DISABLE=fuse tenweld compile %s --emit kernels -o - \
// RUN:   | FileCheck %s --check-prefix=FUSE
// FUSE-COUNT-4: tw.launch @map(

// RUN: %{opt}='disable=tile' | FileCheck %s --check-prefix=TILE
// RUN: %{opt}='arch=opencl disable=tile' | FileCheck %s --check-prefix=TILE
// TILE: schedule #tw.{{(gpu_)?}}loops<

// RUN: %{opt}='disable=merge-kernels,reuse-memory' | FileCheck %s --check-prefix=APART
// APART-COUNT-4: tw.kernel @product
// APART:         arena [256 * n, 256 * n, 256 * n] {

// RUN: %{opt}='arch=sm_80 precision=tf32' | FileCheck %s --check-prefix=MMA
// RUN: %{opt}='arch=sm_80 precision=tf32 disable=tensor-cores' | not grep gpu_mma
// MMA: #tw.gpu_mma<

// RUN: not tenweld run %s --disable fusion 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not %{opt}='disable=fusion' 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: unknown optimisation "fusion" to disable; choose integer-products, {{.*}} or all

tw.graph(%x: f32[n, 64], %w: f32[64, 64]) {
  %0 = tw.matmul %x, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
  %1 = tw.map tanh %0 : f32[n, 64]
  %2 = tw.matmul %1, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
  %3 = tw.map tanh %2 : f32[n, 64]
  %4 = tw.matmul %3, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
  %5 = tw.map tanh %4 : f32[n, 64]
  %6 = tw.matmul %5, %w : f32[n, 64], f32[64, 64] -> f32[n, 64]
  %7 = tw.map tanh %6 : f32[n, 64]
  tw.output ["y"] %7 : f32[n, 64]
}
