// RUN: tenweld-opt %s --split-input-file --tw-compile=arch=opencl | FileCheck %s

// A vector holds 16 bytes.
// CHECK: #tw.gpu_loops<lanes = 8, threads = 256>
tw.graph(%x: f16[n]) {
  %0 = tw.map neg %x : f16[n]
  tw.output ["y"] %0 : f16[n]
}

// -----

// A row of 128 vectors stays in the registers of 32 threads.
// CHECK: #tw.gpu_rows<lanes = 4, threads = 128, row_threads = 32, in_registers = true, splits = 1>
tw.graph(%x: f32[n, 512]) {
  %0 = tw.reduce max %x over [1] : f32[n, 512] -> f32[n, 1]
  %1 = tw.map sub %x, %0 : f32[n, 512], f32[n, 1] -> f32[n, 512]
  tw.output ["y"] %1 : f32[n, 512]
}

// -----

// Two rows would leave the GPU idle, so they are split. Odd ones start on no vector.
// CHECK: #tw.gpu_rows<lanes = 1, threads = 256, row_threads = 256, in_registers = false, splits = 512>
tw.graph(%x: f32[2, 100001]) {
  %0 = tw.reduce add %x over [1] : f32[2, 100001] -> f32[2, 1]
  tw.output ["y"] %0 : f32[2, 1]
}

// -----

// Neighbouring threads take neighbouring columns, in many pieces.
// CHECK: up_to = [32], schedules = [#tw.gpu_rows<{{.*}} splits = 1, across = true>, #tw.gpu_rows<lanes = 1, threads = 256, row_threads = 8, in_registers = false, splits = 2048, across = true>]
tw.graph(%x: f32[n, 3]) {
  %0 = tw.reduce add %x over [0] : f32[n, 3] -> f32[1, 3]
  tw.output ["y"] %0 : f32[1, 3]
}

// -----

// A reduction of a whole tensor is not fused with its users, which would all run in one group.
// CHECK: #tw.gpu_rows<{{.*}} splits = 1024>
// CHECK: #tw.gpu_loops<
tw.graph(%x: f32[n, 512]) {
  %0 = tw.reduce max %x over [0, 1] : f32[n, 512] -> f32[1, 1]
  %1 = tw.map div %x, %0 : f32[n, 512], f32[1, 1] -> f32[n, 512]
  tw.output ["y"] %1 : f32[n, 512]
}

// -----

// Each call chooses the threads for a row by its length.
// CHECK: up_to = [16, 512], schedules = [#tw.gpu_walk<threads = 256, pieces = 1>, {{.*}} pieces = 1024, row_threads = 256>]
tw.graph(%x: f32[n]) {
  %0 = tw.scan add %x along 0 : f32[n]
  tw.output ["y"] %0 : f32[n]
}

// -----

// CHECK: #tw.gpu_product<block = 64, block_k = 16, tile = 4>
tw.graph(%x: f32[512, 512]) {
  %0 = tw.matmul %x, %x : f32[512, 512], f32[512, 512] -> f32[512, 512]
  tw.output ["y"] %0 : f32[512, 512]
}

// -----

// CHECK: #tw.gpu_product<block = 128, block_k = 16, tile = 8>
tw.graph(%x: f32[2048, 2048]) {
  %0 = tw.matmul %x, %x : f32[2048, 2048], f32[2048, 2048] -> f32[2048, 2048]
  tw.output ["y"] %0 : f32[2048, 2048]
}

// -----

// One group scans this in four tiles, sooner than two stages would.
// CHECK: #tw.gpu_walk<threads = 256, pieces = 1, row_threads = 256>
tw.graph(%x: f32[4096]) {
  %0 = tw.scan add %x along 0 : f32[4096]
  tw.output ["y"] %0 : f32[4096]
}
