// Each compilation gets a folder, with a file for each pass.
// RUN: rm -rf %t && tenweld run %s --seed 0 --dump-ir %t/ir
// RUN: env TENWELD_DUMP_IR=%t/ir tenweld run %s --seed 0 --disable all
// RUN: ls %t/ir/1 %t/ir/2 | FileCheck %s --check-prefix=FILES
// FILES:      00-input.mlir
// FILES-NEXT: 01-tw-narrow-results.mlir
// FILES-NEXT: 02-tw-quantize-activations.mlir
// FILES-NEXT: 03-tw-refine-means.mlir
// FILES:      -cse.mlir
// FILES:      -tw-plan-memory.mlir
// FILES:      00-input.mlir
// FILES-NEXT: 01-tw-quantize-activations.mlir
// FILES-NEXT: 02-tw-refine-means.mlir
// FILES-NEXT: 03-tw-hoist-sizes.mlir

// RUN: cat %t/ir/1/00-input.mlir %t/ir/1/*-tw-fuse.mlir | FileCheck %s
// CHECK:      tw.weight u8[4] = elided
// CHECK-NEXT: tw.map add
// CHECK:      tw.weight u8[4] = elided
// CHECK-NEXT: tw.launch

// RUN: not tenweld run %t/ir/1/00-input.mlir 2>&1 | FileCheck %s --check-prefix=ELIDED
// ELIDED: this weight was left out of a dump

// RUN: not tenweld run %s --dump-ir %s/ir 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: cannot dump the IR into {{.*}}dump.mlir/ir: Not a directory

tw.graph(%x: u8[4]) {
  %0 = tw.weight u8[4] = "01020304"
  %1 = tw.map add %x, %0 : u8[4]
  tw.output ["y"] %1 : u8[4]
}
