tw.kernel @map(%in0: i64, %in1: f16) -> (%out0: f16) over [length, 64]
    schedule #tw.gpu_loops<lanes = 8, threads = 256> {
  %0 = tw.load %in0[d0] : i64
  %1 = tw.lookup %in1[d1] at %0 below [8] times [64] : f16
  tw.store %1, %out0[64 * d0 + d1] : f16
}

tw.kernel @product(%in0: f16, %in1: f16) -> (%out0: f16) over [length, 64, 64]
    schedule #tw.gpu_choice<over = [0], up_to = [13824], schedules = [#tw.gpu_mma<block_m = 64, block_n = 64, warps = 4, stages = 4, splits = 8, tf32 = false>, #tw.gpu_mma<block_m = 128, block_n = 64, warps = 4, stages = 3, splits = 1, tf32 = false>]> {
  %0 = tw.load %in0[64 * d0 + d2] : f16
  %1 = tw.map cast %0 : f16 -> f32
  %2 = tw.load %in1[d1 + 64 * d2] : f16
  %3 = tw.map cast %2 : f16 -> f32
  %4 = tw.dot %1, %3 over [2] : f32
  %5 = tw.map cast %4 : f32 -> f16
  tw.store %5, %out0[64 * d0 + d1] : f16
}

tw.kernel @reduce(%in0: f16, %in1: f16) -> (%out0: f16) over [length, 64]
    schedule #tw.gpu_rows<lanes = 8, threads = 128, row_threads = 8, in_registers = true, splits = 1> {
  %0 = tw.load %in0[64 * d0 + d1] : f16
  %1 = tw.map cast %0 : f16 -> f32
  %2 = tw.load %in1[64 * d0 + d1] : f16
  %3 = tw.map cast %2 : f16 -> f32
  %4 = tw.map add %1, %3 : f32
  %5 = tw.map cast %4 : f32 -> f16
  %6 = tw.map cast %5 : f16 -> f32
  %7 = tw.fold add %6 over [1] : f32
  %8 = tw.constant f32 = 1.562500e-02
  %9 = tw.map mul %7, %8 : f32
  %10 = tw.map sub %6, %9 : f32
  %11 = tw.constant f32 = 1.000000e+00
  %12 = tw.map mul %10, %10 : f32
  %13 = tw.fold add %12 over [1] : f32
  %14 = tw.map mul %13, %8 : f32
  %15 = tw.constant f32 = 9.99999974E-6
  %16 = tw.map add %14, %15 : f32
  %17 = tw.map sqrt %16 : f32
  %18 = tw.map div %11, %17 : f32
  %19 = tw.map mul %10, %18 : f32
  %20 = tw.map cast %19 : f32 -> f16
  tw.store %20, %out0[64 * d0 + d1] : f16
}

tw.kernel @map_1(%in0: f16) -> (%out0: f16) over [64 * length]
    schedule #tw.gpu_loops<lanes = 8, threads = 256> {
  %0 = tw.load %in0[d0] : f16
  %1 = tw.map cast %0 : f16 -> f32
  %2 = tw.constant f32 = 1.250000e-01
  %3 = tw.map mul %1, %2 : f32
  %4 = tw.map cast %3 : f32 -> f16
  tw.store %4, %out0[d0] : f16
}

tw.kernel @attention(%in0: f16, %in1: f16, %in2: f16) -> (%out0: f16) over [length, 64, length, 64]
    schedule #tw.gpu_flash<wgmma = false, warps = 4, block_queries = 128, block_keys = 64, stages = 2, splits = 1, tf32 = false> {
  %0 = tw.load %in0[64 * d0 + d3] : f16
  %1 = tw.map cast %0 : f16 -> f32
  %2 = tw.load %in1[64 * d2 + d3] : f16
  %3 = tw.map cast %2 : f16 -> f32
  %4 = tw.dot %1, %3 over [3] : f32
  %5 = tw.iota d2 : i64
  %6 = tw.iota d0 : i64
  %7 = tw.map le %5, %6 : i64, i64 -> bool
  %8 = tw.constant f32 = 0.000000e+00
  %9 = tw.constant f32 = 0xFF800000
  %10 = tw.map select %7, %8, %9 : bool, f32, f32 -> f32
  %11 = tw.map add %4, %10 : f32
  %12 = tw.map cast %11 : f32 -> f16
  %13 = tw.map cast %12 : f16 -> f32
  %14 = tw.softmax %13 over [2] : f32
  %15 = tw.load %in2[d1 + 64 * d2] : f16
  %16 = tw.map cast %15 : f16 -> f32
  %17 = tw.dot %14, %16 over [2] : f32
  %18 = tw.map cast %17 : f32 -> f16
  tw.store %18, %out0[64 * d0 + d1] : f16
}

tw.graph(%ids: i64[length]) arena [128 * length, 128 * length] {
  tw.guard length le 8 loc("slice at store.py:66")
  %0 = tw.weight f16[8, 64] = "attention.onnx" at 84 loc("Gather_x")
  %1 = tw.launch @map(%ids, %0) blame ["Gather_x"] slots [-1] : i64[length], f16[8, 64] -> f16[length, 64] loc("Gather_x")
  %2 = tw.weight f16[64, 64] = "attention.onnx" at 1129 loc("MatMul_keys")
  %3 = tw.launch @product(%1, %2) slots [-1] : f16[length, 64], f16[64, 64] -> f16[length, 64] loc("MatMul_keys")
  %4 = tw.weight f16[8, 64] = "9AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB99A3333B5663866A29AB8CD3433B4E638662A1AB8CD3566B26639332F33B7CD3666B09AB99A3133B6CD37CDAC1AB9" loc("constant at store.py:66")
  %5 = tw.launch @reduce(%1, %4) slots [0] : f16[length, 64], f16[8, 64] -> f16[length, 64] loc(fused["add at store.py:66", "layer_norm at store.py:66"])
  %6 = tw.launch @map_1(%5) slots [1] : f16[length, 64] -> f16[1, length, 64] loc("attention at store.py:67")
  %7 = tw.launch @attention(%6, %3, %5) slots [-1] : f16[1, length, 64], f16[length, 64], f16[length, 64] -> f16[1, length, 64] loc("attention at store.py:67")
  tw.output ["x", "keys", "y"] %1, %3, %7 : f16[length, 64], f16[length, 64], f16[1, length, 64] loc(unknown)
} loc(unknown)
