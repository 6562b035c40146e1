// RUN: tenweld-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{splits f32, so a block needs 64 rows for each warpgroup, and no more columns}}
tw.kernel @k(%a: f32) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_wgmma<block_m = 128, block_n = 256, warpgroups = 2, stages = 3, splits = 1,
                           constant_rhs = false, tf32 = false> {
  %0 = tw.load %a[8 * d0 + d2] : f32
  %1 = tw.load %a[8 * d2 + d1] : f32
  %4 = tw.dot %0, %1 over [2] : f32
  tw.store %4, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+1 {{needs a block_n that is a multiple of 64, unless it splits f32}}
tw.kernel @k(%a: f32) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_wgmma<block_m = 128, block_n = 96, warpgroups = 2, stages = 3, splits = 1,
                           constant_rhs = false, tf32 = true> {
  %0 = tw.load %a[8 * d0 + d2] : f32
  %1 = tw.load %a[8 * d1 + d2] : f32
  %4 = tw.dot %0, %1 over [2] : f32
  tw.store %4, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+1 {{is not a matrix product of f16 or bf16}}
tw.kernel @k(%a: f32) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_mma<block_m = 64, block_n = 64, warps = 4, stages = 3, splits = 1, tf32 = false> {
  %0 = tw.load %a[8 * d0 + d2] : f32
  %1 = tw.load %a[8 * d2 + d1] : f32
  %4 = tw.dot %0, %1 over [2] : f32
  tw.store %4, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+1 {{has an operand that TMA cannot address}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_wgmma<block_m = 64, block_n = 64, warpgroups = 1, stages = 4, splits = 1, constant_rhs = false, tf32 = false> {
  %0 = tw.load %a[7 * d0 + d2] : f16
  %1 = tw.load %a[8 * d2 + d1] : f16
  %2 = tw.map cast %0 : f16 -> f32
  %3 = tw.map cast %1 : f16 -> f32
  %4 = tw.dot %2, %3 over [2] : f32
  tw.store %4, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+1 {{has no index 3 to choose a schedule by}}
tw.kernel @k(%a: f32) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_choice<over = [3], up_to = [4], schedules = [#tw.gpu_loops<lanes = 1, threads = 32>, #tw.gpu_loops<lanes = 1, threads = 32>]> {
  %0 = tw.load %a[8 * d0 + d2] : f32
  %1 = tw.load %a[8 * d2 + d1] : f32
  %4 = tw.dot %0, %1 over [2] : f32
  tw.store %4, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+2 {{a block must have at most 16384 results for each warpgroup}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_wgmma<block_m = 128, block_n = 256, warpgroups = 1, stages = 4, splits = 1, constant_rhs = false, tf32 = false> {
}

// -----

// expected-error @+2 {{block_m must be a multiple of 128}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_wgmma<block_m = 64, block_n = 64, warpgroups = 2, stages = 4, splits = 1, constant_rhs = false, tf32 = false> {
}

// -----

// expected-error @+2 {{stages must be between 2 and 12}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_wgmma<block_m = 64, block_n = 64, warpgroups = 1, stages = 1, splits = 1, constant_rhs = false, tf32 = false> {
}

// -----

// expected-error @+2 {{warps must be between 1 and 4}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_mma<block_m = 64, block_n = 64, warps = 8, stages = 3, splits = 1, tf32 = false> {
}

// -----

// expected-error @+2 {{warps must be a multiple of 4}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_mma<block_m = 128, block_n = 128, warps = 2, stages = 3, splits = 1, tf32 = false> {
}

// -----

// expected-error @+2 {{block_n must be a multiple of 128}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_quantized<block_m = 8, block_n = 64, warps = 8, teams = 1, stages = 3, wgmma = false> {
}

// -----

// expected-error @+2 {{a block must have at most 4096 results for each warp of a team}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_quantized<block_m = 128, block_n = 64, warps = 8, teams = 8, stages = 3, wgmma = false> {
}

// -----

// expected-error @+2 {{wgmma needs at least 4 warps in a team, and at least 3 stages}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_quantized<block_m = 8, block_n = 64, warps = 8, teams = 4, stages = 3, wgmma = true> {
}

// -----

// expected-error @+1 {{is not a matrix product with a weight of 2, 4 or 8 bits}}
tw.kernel @k(%a: f32, %b: f32) -> (%y: f32) over [8, 8, 64]
    schedule #tw.gpu_quantized<block_m = 8, block_n = 16, warps = 1, teams = 1, stages = 3, wgmma = false> {
  %0 = tw.load %a[64 * d0 + d2] : f32
  %1 = tw.load %b[64 * d1 + d2] : f32
  %2 = tw.dot %0, %1 over [2] : f32
  tw.store %2, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+1 {{has rows of f32, which wgmma cannot multiply with its weight}}
tw.kernel @k(%a: f32, %b: i8, %s: f32) -> (%y: f32) over [8, 8, 64]
    schedule #tw.gpu_quantized<block_m = 8, block_n = 64, warps = 4, teams = 1, stages = 3, wgmma = true> {
  %0 = tw.load %a[64 * d0 + d2] : f32
  %1 = tw.load %b[64 * d1 + d2] : i8
  %2 = tw.map cast %1 : i8 -> f32
  %3 = tw.load %s[d1] : f32
  %4 = tw.map mul %2, %3 : f32
  %5 = tw.dot %0, %4 over [2] : f32
  tw.store %5, %y[8 * d0 + d1] : f32
}

// -----

// expected-error @+2 {{a choice needs more schedules than limits}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_choice<over = [0], up_to = [4], schedules = [#tw.gpu_loops<lanes = 1, threads = 32>]> {
}

// -----

// expected-error @+2 {{a choice is among a GPU's schedules}}
tw.kernel @k(%a: f16) -> (%y: f32) over [8, 8, 8]
    schedule #tw.gpu_choice<over = [0], up_to = [], schedules = [#tw.loops<lanes = 1, task_size = 1>]> {
}
