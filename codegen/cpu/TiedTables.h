// Tables that are also the quantised weight of a product, as a language model's tied embedding is.
// Their lookups read the layout that the product has packed, so that the table is kept only once.

#pragma once

#include "codegen/emit/Emitter.h"
#include "codegen/executable/KernelPlan.h"

namespace tw::cpu {

/// A weight that the kernel `reader` only looks up, and that the kernel `product` multiplies by.
struct TiedTable {
  /// The layout in which `plan`, which is the product's, has all of the table. It is null if there
  /// is none, or if the product needs the plain table too.
  const rt::PackLayout *layoutIn(const KernelPlan &plan) const;

  StringRef reader, product;
  /// The table's position among the inputs of each.
  unsigned readerInput, productInput;
  DType dtype;
  int64_t bytes;
};

SmallVector<TiedTable> findTiedTables(ModuleOp module);

/// The elements at `offsets` of a plain table, read from its `packed` form. A lane whose `mask` is
/// clear gives any element.
emit::Val readPacked(emit::Ptr packed, const rt::PackLayout &layout, emit::Val offsets,
                     emit::Val mask);

} // namespace tw::cpu
