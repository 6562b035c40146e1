// The weights that Winograd's method may be used with.

#pragma once

#include "ir/analysis/Stencil.h"

namespace tw::tiling {

/// A kernel checks each patch of pixels as it runs, and for that takes the weights to be like those
/// of a trained layer. This is false of the others, with which the plain sum may be far better:
/// - a filter that is largely zeros, or ignores a channel that the others read;
/// - one of small integers, which can count pixels exactly;
/// - a tap that outweighs the others, or a weight that is huge or not finite.
bool suitWinograd(Value weights, const Stencil &stencil, const KernelStructure &structure);

} // namespace tw::tiling
