// A residual add and an RMS norm, for any number of rows. The seven ops fuse into one kernel that
// writes both outputs:
//
//   tenweld compile examples/rms_norm.mlir --emit kernels -o -
//   tenweld bench examples/rms_norm.mlir --size rows=4096

tw.graph(%x: f32[rows, 64], %residual: f32[rows, 64]) {
  %width = tw.constant f32 = 64.0
  %epsilon = tw.constant f32 = 1.0e-5

  %sum = tw.map add %x, %residual : f32[rows, 64]
  %squares = tw.map mul %sum, %sum : f32[rows, 64]
  %total = tw.reduce add %squares over [1] : f32[rows, 64] -> f32[rows, 1]
  %mean = tw.map div %total, %width : f32[rows, 1], f32 -> f32[rows, 1]
  %positive = tw.map add %mean, %epsilon : f32[rows, 1], f32 -> f32[rows, 1]
  %rms = tw.map sqrt %positive : f32[rows, 1]
  %normed = tw.map div %sum, %rms : f32[rows, 64], f32[rows, 1] -> f32[rows, 64]

  tw.output ["sum", "normed"] %sum, %normed : f32[rows, 64], f32[rows, 64]
}
