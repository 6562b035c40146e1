// RUN: tenweld-opt %s --tw-tile=arch=x86-64-v4 | FileCheck %s --check-prefixes=CHECK,AVX512
// RUN: tenweld-opt %s --tw-tile=arch=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: not tenweld-opt %s --tw-tile=arch=pentium 2>&1 | FileCheck %s --check-prefix=ERROR
// ERROR: unknown architecture "pentium"; choose native, x86-64-v2, x86-64-v3, x86-64-v4

// CHECK-LABEL: @of_inputs
// AVX512-NEXT: #tw.product<lanes = 16, tile_m = 6, tile_n = 64, {{.*}} prepacked = false>
// AVX2-NEXT:   #tw.product<lanes = 8, tile_m = 6, tile_n = 16, {{.*}} prepacked = false>
tw.kernel @of_inputs(%a: f32, %b: f32) -> (%c: f32) over [n, 512, 512] {
  %0 = tw.load %a[512 * d0 + d2] : f32
  %1 = tw.load %b[512 * d2 + d1] : f32
  %2 = tw.dot %0, %1 over [2] : f32
  tw.store %2, %c[512 * d0 + d1] : f32
}

// A narrow product takes one vector of columns, and more rows.
// CHECK-LABEL: @of_weight
// AVX512-NEXT: #tw.product<lanes = 16, tile_m = 8, tile_n = 16, {{.*}} prepacked = true>
tw.kernel @of_weight(%a: f32, %b: f32) -> (%c: f32) over [n, 2, 8] {
  %0 = tw.load %a[8 * d0 + d2] : f32
  %1 = tw.load %b[2 * d2 + d1] : f32
  %2 = tw.dot %0, %1 over [2] : f32
  tw.store %2, %c[2 * d0 + d1] : f32
}

// One that is shallow too has no use for register tiles.
// CHECK-LABEL: @tiny
// CHECK-NEXT:  #tw.loops
tw.kernel @tiny(%a: f32, %b: f32) -> (%c: f32) over [n, 3, 3] {
  %0 = tw.load %a[3 * d0 + d2] : f32
  %1 = tw.load %b[3 * d2 + d1] : f32
  %2 = tw.dot %0, %1 over [2] : f32
  tw.store %2, %c[3 * d0 + d1] : f32
}

// CHECK-LABEL: @row_of_128
// AVX512-NEXT: #tw.rows<lanes = 16, in_registers = true
// AVX2-NEXT:   #tw.rows<lanes = 8, in_registers = false
tw.kernel @row_of_128(%x: f32) -> (%y: f32) over [n, 128] {
  %0 = tw.load %x[128 * d0 + d1] : f32
  %1 = tw.fold max %0 over [1] : f32
  %2 = tw.map sub %0, %1 : f32
  tw.store %2, %y[128 * d0 + d1] : f32
}

// Columns that may be long get a schedule that can cut them into pieces.
// CHECK-LABEL: @columns
// AVX512-NEXT: #tw.rows<lanes = 8, in_registers = false,
// AVX2-NEXT:   #tw.rows<lanes = 4, in_registers = false,
tw.kernel @columns(%x: f64) -> (%y: f64) over [128, n] {
  %0 = tw.load %x[128 * d1 + d0] : f64
  %1 = tw.fold add %0 over [1] : f64
  tw.store %1, %y[d0] : f64
}

// CHECK-LABEL: @attention
// AVX512-NEXT: #tw.attention<lanes = 16, tile_rows = 8, tile_queries = 32,
// AVX2-NEXT:   #tw.attention<lanes = 8, tile_rows = 6, tile_queries = 16,
tw.kernel @attention(%x: f32) -> (%y: f32) over [n, 64, n, 64] {
  %0 = tw.load %x[64 * d0 + d3] : f32
  %1 = tw.load %x[64 * d2 + d3] : f32
  %2 = tw.dot %0, %1 over [3] : f32
  %3 = tw.softmax %2 over [2] : f32
  %4 = tw.load %x[64 * d2 + d1] : f32
  %5 = tw.dot %3, %4 over [2] : f32
  tw.store %5, %y[64 * d0 + d1] : f32
}

// CHECK-LABEL: @three_by_three
// AVX512-NEXT: #tw.winograd<lanes = 16, tile_m = 8, tile_n = 32,
// AVX2-NEXT:   #tw.winograd<lanes = 8, tile_m = 6, tile_n = 16,
tw.kernel @three_by_three(%x: f32, %w: f32) -> (%y: f32) over [8, 8, 16, 3, 96] {
  %0 = tw.load %x[320 * d0 + 32 * d1 + 320 * d3 + d4] : f32
  %1 = tw.load %w[d2 + 1536 * d3 + 16 * d4] : f32
  %2 = tw.dot %0, %1 over [3, 4] : f32
  tw.store %2, %y[128 * d0 + 16 * d1 + d2] : f32
}

// Windows that lie two pixels apart share too little.
// CHECK-LABEL: @strided
// CHECK-NEXT:  #tw.product<
tw.kernel @strided(%x: f32, %w: f32) -> (%y: f32) over [8, 4, 16, 3, 96] {
  %0 = tw.load %x[320 * d0 + 64 * d1 + 320 * d3 + d4] : f32
  %1 = tw.load %w[d2 + 1536 * d3 + 16 * d4] : f32
  %2 = tw.dot %0, %1 over [3, 4] : f32
  tw.store %2, %y[64 * d0 + 16 * d1 + d2] : f32
}

// CHECK-LABEL: @edited
// CHECK-NEXT:  #tw.loops<lanes = 2, task_size = 10>
tw.kernel @edited(%x: f32) -> (%y: f32) over [n] schedule #tw.loops<lanes = 2, task_size = 10> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

tw.graph(%a: f32[n, 512], %b: f32[512, 512], %x: f32[n, 8]) {
  %w = tw.constant f32[8, 2] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0,
                              8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]
  %0 = tw.launch @of_inputs(%a, %b) : f32[n, 512], f32[512, 512] -> f32[n, 512]
  %1 = tw.launch @of_weight(%x, %w) : f32[n, 8], f32[8, 2] -> f32[n, 2]
  tw.output ["c", "y"] %0, %1 : f32[n, 512], f32[n, 2]
}
