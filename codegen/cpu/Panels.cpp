#include "codegen/cpu/Panels.h"

namespace tw::cpu {

emit::Ptr prepack(const emit::Frame &frame, const Product &product, KernelNeeds &needs) {
  LoadOp load = product.packableRhs(frame.structure);
  auto axis = [&](unsigned index) {
    return rt::PackLayout::Axis{frame.extent(index).constantTerm(),
                                load.getOffset().strideOf(index).value_or(0).constantTerm()};
  };
  rt::PackLayout layout{CHAR_BIT * sizeOf(dtypeOf(load)),
                        load.getOffset().constantTerm(),
                        {},
                        axis(product.k),
                        axis(product.n)};
  layout.k.size = frame.structure.space.volume(reducedIndices(product.dot)).constantTerm();
  for (unsigned index : (product.batch & load.getOffset().indices()).list())
    layout.batch.push_back(axis(index));

  unsigned input = positionOf(load.getBuffer());
  needs.packedInputs.push_back({input, layout});
  if (product.rhs.hasOneUse() && load->hasOneUse() && load.getBuffer().hasOneUse())
    needs.unreadInputs.push_back(input);
  return frame.extraBuffer(std::ssize(needs.packedInputs) - 1, dtypeOf(load));
}

emit::Ptr inPanels(emit::Ptr panels, emit::Val column, const emit::Operand &depth) {
  int64_t width = rt::panelBytes / sizeOf(panels.dtype());
  return panels + ((column & -width) * depth + (column & (width - 1)));
}

} // namespace tw::cpu
