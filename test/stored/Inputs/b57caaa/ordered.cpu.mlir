tw.kernel @map(%in0: f32, %in1: f32) -> (%out0: f32, %out1: f32) over [4]
    schedule #tw.loops<lanes = 8, task_size = 8192> {
  %0 = tw.load %in0[4 * step + d0] : f32
  %1 = tw.load %in1[d0] : f32
  %2 = tw.map sub %0, %1 : f32
  %3 = tw.map abs %2 : f32
  tw.store %3, %out0[d0] : f32
  tw.store %2, %out1[d0] : f32
}

tw.kernel @scatter(%in0: f32) -> (%out0: f32) over [4]
    schedule #tw.walk<lanes = 8, task_size = 8192> {
  %0 = tw.load %in0[d0] : f32
  %1 = tw.map neg %0 : f32
  %2 = tw.iota step : i64
  tw.update %1, %out0[d0] at %2 below [steps] times [4] over [] : f32
}

tw.kernel @copy() -> (%out0: f32) over [4 * steps]
    schedule #tw.loops<lanes = 8, task_size = 8192> {
  %0 = tw.constant f32 = 0.000000e+00
  tw.store %0, %out0[d0] : f32
}

tw.kernel @copy_1(%in0: f32) -> (%out0: f32) over [4]
    schedule #tw.loops<lanes = 8, task_size = 8192> {
  %0 = tw.load %in0[d0] : f32
  tw.store %0, %out0[d0] : f32
}

tw.kernel @copy_2(%in0: f32) -> (%out0: f32) over [4 * steps]
    schedule #tw.loops<lanes = 8, task_size = 8192> {
  %0 = tw.load %in0[d0] : f32
  tw.store %0, %out0[d0] : f32
}

tw.kernel @scatter_1(%in0: f32, %in1: i64) -> (%out0: f32) over [steps, 4]
    schedule #tw.walk<lanes = 8, task_size = 8192> {
  %0 = tw.constant f32 = 2.000000e+00
  %1 = tw.load %in0[4 * d0 + d1] : f32
  %2 = tw.map mul %0, %1 : f32
  %3 = tw.load %in1[4 * d0 + d1] : i64
  tw.update add %2, %out0[4 * d0] at %3 below [4] times [1] over [1] : f32
}

tw.kernel @scan(%in0: f32) -> (%out0: f32) over [steps, 4]
    schedule #tw.walk<lanes = 8, task_size = 8192> {
  %0 = tw.load %in0[4 * d0 + d1] : f32
  %1 = tw.prefix add %0 over [0] : f32
  tw.store %1, %out0[4 * d0 + d1] : f32
}

tw.kernel @copy_3(%in0: f32, %in1: f32) -> (%out0: f32) over [steps, 4]
    schedule #tw.loops<lanes = 8, task_size = 8192> {
  %0 = tw.load %in0[4 * d0 + d1] : f32
  %1 = tw.load %in1[4 * d0 + d1] : f32
  tw.store %0, %out0[8 * d0 + d1] : f32
  tw.store %1, %out0[8 * d0 + d1 + 4] : f32
}

tw.kernel @sort(%in0: f32) -> (%out0: i64) over [steps, 4, steps]
    schedule #tw.walk<lanes = 4, task_size = 8192> {
  %0 = tw.load %in0[d1 + 4 * d2] : f32
  %1 = tw.order %0 over [2] places [0] descending : f32 -> i64
  tw.store %1, %out0[4 * d0 + d1] : i64
}

tw.kernel @map_1(%in0: f32) -> (%out0: i64) over [4 * steps]
    schedule #tw.loops<lanes = 4, task_size = 32> {
  %0 = tw.load %in0[d0] : f32
  %1 = tw.apply (%arg0 = %0: f32) -> i64 {
    %2 = tw.constant i64 = 0
    %3 = tw.constant i64 = 1
    %4 = tw.constant f32 = 2.500000e-01
    %5 = tw.constant f32 = 2.000000e+00
    %6 = tw.constant f32 = 5.000000e-01
    %7 = tw.constant f32 = 1.000000e-01
    %8:2 = tw.repeat carry(%arg1 = %2: i64, %arg2 = %arg0: f32) {
      %9 = tw.map lt %7, %arg2 : f32, f32 -> bool
      tw.while %9
      %10 = tw.map lt %arg2, %6 : f32, f32 -> bool
      %11 = tw.if %10 -> f32 {
        %13 = tw.map div %arg2, %5 : f32
        tw.yield %13 : f32
      } else {
        %13 = tw.map sub %arg2, %4 : f32
        tw.yield %13 : f32
      }
      %12 = tw.map add %arg1, %3 : i64
      tw.yield %12, %11 : i64, f32
    }
    tw.yield %8#0 : i64
  }
  tw.store %1, %out0[d0] : i64
}

tw.graph(%first: f32[4], %x: f32[steps, 4], %places: i64[steps, 4]) arena [16, 16, 16, 16 * steps] {
  %0 = tw.launch @copy() slots [-1] : () -> f32[steps, 4] loc("Scan_last")
  %1 = tw.launch @copy_1(%first) slots [0] : f32[4] -> f32[4] loc("ordered.graph.mlir":1:10)
  %2:2 = tw.loop step below steps carry(%arg0 = %1: f32[4], %arg1 = %0: f32[steps, 4]) read(%arg2 = %x: f32[steps, 4]) {
    %10:2 = tw.launch @map(%arg2, %arg0) slots [1, 2] : f32[steps, 4], f32[4] -> f32[4], f32[4] loc(fused["Sub_d", "Abs_next"])
    %11 = tw.launch @scatter(%10#1) blame ["Scan_last"] slots [-1] : f32[4] -> f32[steps, 4] into %arg1 loc(fused["Neg_kept", "Scan_last"])
    tw.yield %10#0, %11 : f32[4], f32[steps, 4] loc("Scan_last")
  } loc("Scan_last")
  %3 = tw.launch @copy_2(%x) slots [-1] : f32[steps, 4] -> f32[steps, 4] loc("ordered.graph.mlir":1:26)
  %4 = tw.launch @scatter_1(%x, %places) blame ["put_along_axis at store.py:105"] slots [-1] : f32[steps, 4], i64[steps, 4] -> f32[steps, 4] into %3 loc(fused["multiply at store.py:105", "put_along_axis at store.py:105"])
  %5 = tw.launch @scan(%x) slots [3] : f32[steps, 4] -> f32[steps, 4] loc("cumsum at store.py:106")
  %6 = tw.launch @copy_3(%5, %x) slots [-1] : f32[steps, 4], f32[steps, 4] -> f32[steps, 8] loc("concatenate at store.py:106")
  %7 = tw.launch @sort(%x) slots [-1] : f32[steps, 4] -> i64[steps, 4] loc("argsort at store.py:107")
  %8 = tw.launch @map_1(%x) slots [-1] : f32[steps, 4] -> i64[steps, 4] loc("elementwise at store.py:108")
  %9 = tw.launch @copy_1(%2#0) slots [-1] : f32[4] -> f32[4] loc("Scan_last")
  tw.output ["last", "states", "scattered", "sums", "order", "halvings"] %9, %2#1, %4, %6, %7, %8 : f32[4], f32[steps, 4], f32[steps, 4], f32[steps, 8], i64[steps, 4], i64[steps, 4] loc(unknown)
} loc(unknown)
