// Debian's LLVM names its temporary files with `arc4random`, which came with glibc 2.36. With this
// definition the binaries need only glibc 2.34, and so run on Ubuntu 22.04.

#include <cstdint>
#include <random>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name, misc-use-internal-linkage)
extern "C" uint32_t arc4random() noexcept { return std::random_device()(); }
