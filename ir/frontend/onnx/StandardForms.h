// Lets an operator of another domain be imported as the standard operators that it stands for.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// As `Call::as`, but with `attributes` in place of the node's own, and for the first result only.
Formula importAs(const Call &call, StringRef op, int64_t opset, ArrayRef<Formula> inputs,
                 std::vector<Attribute> attributes = {});
Attribute integerAttribute(StringRef name, int64_t value);
Attribute realAttribute(StringRef name, float value);

/// For optional inputs that an attribute or another input calls for.
Error checkGiven(const Call &call, ArrayRef<size_t> numbers);
bool hasOutput(const Call &call, size_t number);

/// An integer attribute that is supported with these values only.
AttributeRule integerChoice(StringRef name, std::vector<int64_t> choices);

} // namespace tw::onnx
