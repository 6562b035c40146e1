// Rewrites of masked loads and stores, after LLVM has optimised a function.

#pragma once

namespace llvm {
class Function;
}

namespace tw::cpu {

/// With AVX-512, LLVM 22 merges an integer truncation into the masked store that follows. If it
/// then finds that one lane is set, it stores that lane's untruncated element, and so overwrites
/// the bytes behind it. It can find that at any stage, even in one half of a vector that it splits.
/// So no masked access to integers, which f16 and bf16 are here, shows the back end its mask.
void hideMasks(llvm::Function &function);

/// With AVX2, where LLVM 22 finds late that half of a mask is clear, it may load that half in full,
/// and so read past a tensor's end. So it is not shown a mask that it could know in part.
void hidePartlyKnownMasks(llvm::Function &function);

/// Only AVX-512 has masked accesses to bytes and to 16 bits. Elsewhere LLVM moves them one by one,
/// even where the mask is known. So the first lanes of a vector are accessed as a shorter vector.
void shortenMaskedAccesses(llvm::Function &function);

} // namespace tw::cpu
