// The operations of tenweld/elementwise.h.

#include "ir/frontend/builder/ScalarFunctions.h"
#include "tenweld/elementwise.h"
#include "tools/capi/GraphState.h"

using namespace tw;
using namespace tw::graph;

/// `first`, and the `count` values of each of `lists`.
static Operands operandsOfAll(tw_value *first, ArrayRef<tw_value *const *> lists, size_t count) {
  Operands operands{{first}};
  for (tw_value *const *list : lists)
    operands = operandsOf(list, count, operands.required);
  return operands;
}

static SmallVector<Value> valuesOf(tw_value *const *list, size_t count) {
  return llvm::map_to_vector(ArrayRef(list, count), std::mem_fn(&Term::value));
}

tw_error *tw_op_element(tw_value *like, tw_value **result) {
  return build("element", {{like}}, result, [&](GraphBuilder &builder) {
    return Term(standIn(builder, dtypeOf(like->value)), like->isNumber);
  });
}

tw_error *tw_op_if(tw_value *condition, tw_value *const *ifTrue, tw_value *const *ifFalse,
                   size_t count, tw_value **results) {
  auto body = [&](GraphBuilder &builder) -> Expected<Terms> {
    SmallVector<Value> yes;
    SmallVector<Value> no;
    for (size_t at : llvm::seq(count)) {
      SmallVector<Value> pair = TW_TRY(promote(builder, {ifTrue[at], ifFalse[at]}));
      yes.push_back(pair[0]);
      no.push_back(pair[1]);
    }
    Value test = TW_TRY(builder.cast(condition->value, DType::Bool));
    Terms terms;
    for (auto [at, value] : llvm::enumerate(TW_TRY(scalarBranch(builder, test, yes, no))))
      terms.emplace_back(value, ifTrue[at]->isNumber && ifFalse[at]->isNumber);
    return terms;
  };
  return buildMany("if", operandsOfAll(condition, {ifTrue, ifFalse}, count), results, count, body);
}

tw_error *tw_op_while(tw_value *const *carried, tw_value *const *initial, tw_value *condition,
                      tw_value *const *next, size_t count, tw_value **results) {
  auto body = [&](GraphBuilder &builder) -> Expected<Terms> {
    auto asCarried = [&](tw_value *const *list) -> Expected<SmallVector<Value>> {
      SmallVector<Value> values;
      for (size_t at : llvm::seq(count)) {
        DType dtype = dtypeOf(carried[at]->value);
        if (TW_TRY(commonType({*carried[at], *list[at]})) != dtype)
          return invalid("cannot carry {} in an element of {}", typeOf(list[at]->value).str(),
                         nameOf(dtype));
        values.push_back(TW_TRY(convert(builder, *list[at], dtype)));
      }
      return values;
    };
    SmallVector<Value> first = TW_TRY(asCarried(initial));
    SmallVector<Value> later = TW_TRY(asCarried(next));
    Value test = TW_TRY(builder.cast(condition->value, DType::Bool));
    Terms terms;
    for (auto [at, value] :
         llvm::enumerate(TW_TRY(scalarLoop(builder, valuesOf(carried, count), first, test, later))))
      terms.emplace_back(value, carried[at]->isNumber && next[at]->isNumber);
    return terms;
  };
  return buildMany("while", operandsOfAll(condition, {carried, initial, next}, count), results,
                   count, body);
}

tw_error *tw_op_require(tw_value *value, tw_value *condition, const char *demand,
                        tw_value **result) {
  auto body = [&](GraphBuilder &builder) -> Expected<Term> {
    if (!shapeOf(condition->value).empty())
      return invalid("needs a scalar as its condition, not {}", typeOf(condition->value).str());
    if (!demand || !*demand)
      return invalid("needs a text that says what it demands");
    DType dtype = dtypeOf(value->value);
    Formula holds = Formula(builder, condition->value).to(DType::Bool);
    Formula one = demanding(builder.scalar(DType::I32, 1), holds, demand).to(dtype);
    Fn times = dtype == DType::Bool ? Fn::And : Fn::Mul;
    return Term(TW_TRY(Formula::map(times, {value->value, one})), value->isNumber);
  };
  return build("require", {{value, condition}}, result, body);
}

tw_error *tw_op_elementwise(tw_value *const *elements, tw_value *const *operands, size_t count,
                            tw_value *value, tw_value **result) {
  return build("elementwise", operandsOfAll(value, {elements, operands}, count), result,
               [&](GraphBuilder &builder) -> Expected<Term> {
                 return TW_TRY(applyAtEachPosition(builder, valuesOf(elements, count),
                                                   valuesOf(operands, count), value->value));
               });
}
