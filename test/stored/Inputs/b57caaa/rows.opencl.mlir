tw.kernel @reduce(%in0: f32) -> (%out0: f32) over [n, 12]
    schedule #tw.gpu_rows<lanes = 4, threads = 128, row_threads = 2, in_registers = true, splits = 1> {
  %0 = tw.load %in0[12 * d0 + d1] : f32
  %1 = tw.fold add %0 over [1] : f32
  %2 = tw.map sub %0, %1 : f32
  %3 = tw.map mul %0, %0 : f32
  %4 = tw.fold add %3 over [1] : f32
  %5 = tw.map mul %2, %4 : f32
  tw.store %5, %out0[12 * d0 + d1] : f32
}

tw.kernel @map(%in0: f32) -> (%out0: f32) over [m]
    schedule #tw.gpu_loops<lanes = 4, threads = 256> {
  %0 = tw.load %in0[d0] : f32
  %1 = tw.map neg %0 : f32
  tw.store %1, %out0[d0] : f32
}

tw.graph(%z: f32[m], %x: f32[n, 12]) arena [] {
  %0 = tw.launch @reduce(%x) slots [-1] : f32[n, 12] -> f32[n, 12] loc(fused["sum at store.py:49", "subtract at store.py:49", "multiply at store.py:49"])
  %1 = tw.launch @map(%z) slots [-1] : f32[m] -> f32[m] loc("negative at store.py:50")
  tw.output ["y", "minus"] %0, %1 : f32[n, 12], f32[m] loc(unknown)
} loc(unknown)
