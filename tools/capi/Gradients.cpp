// The operations of tenweld/gradient.h.

#include "ir/frontend/gradient/Gradient.h"
#include "tenweld/gradient.h"
#include "tools/capi/GraphState.h"

using namespace tw;
using namespace tw::graph;

tw_error *tw_op_gradients(tw_value *output, tw_value *cotangent, tw_value *const *inputs,
                          size_t count, tw_value **results) {
  Operands operands = operandsOf(inputs, count, output);
  operands.optional = {cotangent};
  return buildMany("grad", operands, results, count, [&](GraphBuilder &builder) -> Expected<Terms> {
    ArrayRef<tw_value *> given(inputs, count);
    // Each operation makes a known number anew, so nothing would seem to depend on it.
    if (llvm::any_of(given,
                     [](tw_value *input) { return input->isNumber && splatOf(input->value); }))
      return misuse("a gradient cannot be taken with respect to a known number; use a constant");
    Value weights;
    if (cotangent)
      weights = cotangent->isNumber ? TW_TRY(builder.cast(cotangent->value, dtypeOf(output->value)))
                                    : cotangent->value;
    SmallVector<Value> values = TW_TRY(gradients(
        builder, output->value, weights, llvm::map_to_vector(given, std::mem_fn(&Term::value))));
    Terms terms;
    for (auto [value, input] : llvm::zip_equal(values, given))
      terms.emplace_back(value, input->isNumber);
    return terms;
  });
}

tw_error *tw_op_variable(tw_value *x, tw_value **result) {
  return build("variable", {{x}}, result, [&](GraphBuilder &builder) {
    return Term(variable(builder, x->value), x->isNumber);
  });
}

tw_error *tw_op_stop_gradient(tw_value *x, tw_value **result) {
  return build("stop_gradient", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return Term(TW_TRY(builder.detach(x->value)), x->isNumber);
  });
}
