// Evens out the rows of matrices before they are quantised by column.
//
// A row of small weights gets few of its columns' codes, and in a trained model it often meets a
// large activation, which leaves few codes to the others. Multiplying the row by a gain, and
// dividing that activation by it, helps both. It lowers the error of sentence embeddings by about a
// quarter.

#pragma once

#include "passes/simplify/QuantizeWeights.h"

namespace tw {

/// A gain for each row of matrices that multiply the same activations. None is below 1, so no
/// activation can overflow.
Expected<std::vector<float>> findRowGains(ArrayRef<ConstantMatrix> matrices);

} // namespace tw
