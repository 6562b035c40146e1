#include "ir/analysis/Quantizer.h"

namespace tw {

std::optional<Quantizer> Quantizer::match(Value value) {
  MapOp cast = definedByMap(value, Fn::Cast);
  if (!cast || !isInteger(dtypeOf(value)) || sizeOf(dtypeOf(value)) > 2 ||
      dtypeOf(cast.getInputs().front()) != DType::F32)
    return std::nullopt;
  MapOp sum = definedByMap(cast.getInputs().front(), Fn::Add);
  MapOp rounding = definedByMap((sum ? sum : cast).getInputs().front(), Fn::Round);
  if (!rounding || shapeOf(rounding.getInputs().front()) != shapeOf(value))
    return std::nullopt;
  return Quantizer{rounding.getInputs().front(), sum ? sum.getInputs().back() : nullptr};
}

} // namespace tw
