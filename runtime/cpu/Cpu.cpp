#include "runtime/cpu/Cpu.h"

#include <fmt/format.h>

#include <array>
#include <bitset>
#include <map>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tw::rt {

#ifdef __x86_64__

namespace {

// The compilers' `__builtin_cpu_supports` reports no features for a vendor that it does not know.
// The bits of CPUID and XCR0 mean the same on every vendor's processors.

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// The bits of XCR0 which say that the system saves the registers of AVX, and of AVX-512.
constexpr uint32_t avxState = 0x06, avx512State = 0xe6;

struct Feature {
  /// The first level that needs it: 2 for x86-64-v2.
  size_t level;
  uint32_t leaf;
  Register word;
  uint32_t bit;
  uint32_t state = 0;
  /// Null if it is not one that `hostFeatures` lists.
  const char *name = nullptr;
};

constexpr uint32_t extendedLeaf = 0x80000001;

/// The levels are those of the x86-64 psABI.
constexpr auto features = std::to_array<Feature>({
    {2, 1, Ecx, bit_CMPXCHG16B},
    {2, extendedLeaf, Ecx, bit_LAHF_LM},
    {2, 1, Ecx, bit_POPCNT},
    {2, 1, Ecx, bit_SSE3},
    {2, 1, Ecx, bit_SSSE3},
    {2, 1, Ecx, bit_SSE4_1},
    {2, 1, Ecx, bit_SSE4_2, 0, "sse4.2"},
    {3, 7, Ebx, bit_BMI},
    {3, 7, Ebx, bit_BMI2},
    {3, extendedLeaf, Ecx, bit_LZCNT},
    {3, 1, Ecx, bit_MOVBE},
    {3, 1, Ecx, bit_F16C, avxState},
    {3, 1, Ecx, bit_AVX, avxState, "avx"},
    {3, 7, Ebx, bit_AVX2, avxState, "avx2"},
    {3, 1, Ecx, bit_FMA, avxState, "fma"},
    {4, 7, Ebx, bit_AVX512F, avx512State, "avx512f"},
    {4, 7, Ebx, bit_AVX512BW, avx512State, "avx512bw"},
    {4, 7, Ebx, bit_AVX512CD, avx512State, "avx512cd"},
    {4, 7, Ebx, bit_AVX512DQ, avx512State, "avx512dq"},
    {4, 7, Ebx, bit_AVX512VL, avx512State, "avx512vl"},
});

/// All zeros for a leaf that the processor lacks.
std::array<uint32_t, 4> readLeaf(uint32_t leaf) {
  std::array<uint32_t, 4> words{};
  __get_cpuid_count(leaf, 0, &words[Eax], &words[Ebx], &words[Ecx], &words[Edx]);
  return words;
}

using FeatureSet = std::bitset<features.size()>;

FeatureSet readFeatures() {
  // A virtual machine takes microseconds for each CPUID, so each leaf is read once.
  std::map<uint32_t, std::array<uint32_t, 4>> leaves;
  for (const Feature &feature : features)
    if (!leaves.contains(feature.leaf))
      leaves[feature.leaf] = readLeaf(feature.leaf);
  uint32_t state = 0;
  if ((leaves[1][Ecx] & bit_OSXSAVE) != 0)
    asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");

  FeatureSet present;
  for (size_t index = 0; const Feature &feature : features)
    present[index++] = (leaves[feature.leaf][feature.word] & feature.bit) != 0 &&
                       (state & feature.state) == feature.state;
  return present;
}

bool isPresent(size_t feature) {
  static const FeatureSet present = readFeatures();
  return present[feature];
}

} // namespace

std::span<const char *const> hostArchs() {
  static constexpr std::array levels = {"x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64"};
  size_t best = levels.size();
  for (size_t index = 0; index < features.size(); ++index)
    if (!isPresent(index))
      best = std::min(best, features[index].level - 1);
  return std::span(levels).last(best);
}

std::string hostFeatures() {
  std::vector<const char *> names;
  for (size_t index = 0; index < features.size(); ++index)
    if (features[index].name && isPresent(index))
      names.push_back(features[index].name);
  return fmt::to_string(fmt::join(names, " "));
}

#else

// Linux's ABI for AArch64 requires NEON, and kernels use nothing beyond it.

std::span<const char *const> hostArchs() {
  static constexpr std::array levels = {"aarch64"};
  return levels;
}

std::string hostFeatures() { return "neon"; }

#endif

} // namespace tw::rt
