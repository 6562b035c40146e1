#include "runtime/cpu/Cpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace tw::rt {
namespace {

/// The level of an extension that no level needs.
constexpr size_t noLevel = SIZE_MAX;

struct Extension {
  bool isIn(const Cpu &cpu) const {
    return (cpu.*word & bit) == bit && (cpu.savedState & state) == state;
  }

  /// The first level that needs it: 2 for x86-64-v2.
  size_t level;
  uint32_t Cpu::*word;
  uint32_t bit;
  uint32_t state = 0;
  /// Empty if it is not one that `Cpu::extensions` lists. The names are LLVM's.
  std::string_view name;
};

struct Arch {
  const char *name;
  size_t level;
  /// The names of the extensions that its features need.
  std::array<std::string_view, 4> needs{};
};

#ifdef __x86_64__

/// The bits of XCR0 which say that the system saves the registers of AVX, AVX-512 and AMX.
constexpr uint32_t avxState = 0x06, avx512State = 0xe6, amxState = 0x60000;
/// GCC and Clang have different names for these bits of CPUID.
constexpr uint32_t amxBf16 = 1 << 22, amxInt8 = 1 << 25;

/// The levels are those of the x86-64 psABI.
constexpr auto knownExtensions = std::to_array<Extension>({
    {2, &Cpu::leaf1Ecx, bit_CMPXCHG16B},
    {2, &Cpu::extendedLeaf1Ecx, bit_LAHF_LM},
    {2, &Cpu::leaf1Ecx, bit_POPCNT},
    {2, &Cpu::leaf1Ecx, bit_SSE3},
    {2, &Cpu::leaf1Ecx, bit_SSSE3},
    {2, &Cpu::leaf1Ecx, bit_SSE4_1},
    {2, &Cpu::leaf1Ecx, bit_SSE4_2, 0, "sse4.2"},
    {3, &Cpu::leaf7Ebx, bit_BMI},
    {3, &Cpu::leaf7Ebx, bit_BMI2},
    {3, &Cpu::extendedLeaf1Ecx, bit_LZCNT},
    {3, &Cpu::leaf1Ecx, bit_MOVBE},
    {3, &Cpu::leaf1Ecx, bit_F16C, avxState},
    {3, &Cpu::leaf1Ecx, bit_AVX, avxState, "avx"},
    {3, &Cpu::leaf7Ebx, bit_AVX2, avxState, "avx2"},
    {3, &Cpu::leaf1Ecx, bit_FMA, avxState, "fma"},
    {noLevel, &Cpu::leaf7Subleaf1Eax, bit_AVXVNNI, avxState, "avxvnni"},
    {4, &Cpu::leaf7Ebx, bit_AVX512F, avx512State, "avx512f"},
    {4, &Cpu::leaf7Ebx, bit_AVX512BW, avx512State, "avx512bw"},
    {4, &Cpu::leaf7Ebx, bit_AVX512CD, avx512State, "avx512cd"},
    {4, &Cpu::leaf7Ebx, bit_AVX512DQ, avx512State, "avx512dq"},
    {4, &Cpu::leaf7Ebx, bit_AVX512VL, avx512State, "avx512vl"},
    {noLevel, &Cpu::leaf7Ecx, bit_AVX512VNNI, avx512State, "avx512vnni"},
    {noLevel, &Cpu::leaf7Subleaf1Eax, bit_AVX512BF16, avx512State, "avx512bf16"},
    {noLevel, &Cpu::leaf7Edx, amxInt8, amxState, "amx-int8"},
    {noLevel, &Cpu::leaf7Edx, amxBf16, amxState, "amx-bf16"},
});

/// The best first. The two encodings of VNNI are separate extensions: Zen 4 and Ice Lake have only
/// AVX-512's, so they cannot run x86-64-v3+vnni.
constexpr auto archs = std::to_array<Arch>({
    {"x86-64-v4+vnni+bf16+amx", 4, {"avx512vnni", "avx512bf16", "amx-int8", "amx-bf16"}},
    {"x86-64-v4+vnni+amx", 4, {"avx512vnni", "amx-int8", "amx-bf16"}},
    {"x86-64-v4+bf16+amx", 4, {"avx512bf16", "amx-int8", "amx-bf16"}},
    {"x86-64-v4+amx", 4, {"amx-int8", "amx-bf16"}},
    {"x86-64-v4+vnni+bf16", 4, {"avx512vnni", "avx512bf16"}},
    {"x86-64-v4+vnni", 4, {"avx512vnni"}},
    {"x86-64-v4+bf16", 4, {"avx512bf16"}},
    {"x86-64-v4", 4},
    {"x86-64-v3+vnni", 3, {"avxvnni"}},
    {"x86-64-v3", 3},
    {"x86-64-v2", 2},
    {"x86-64", 1},
});

// The compilers' `__builtin_cpu_supports` reports no features for a vendor that it does not know.
// The bits of CPUID and XCR0 mean the same on every vendor's processors.
Cpu readHost() {
  struct Words {
    uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
  };
  // It gives zeros for a leaf that the processor lacks.
  auto read = [](uint32_t leaf, uint32_t subleaf = 0) {
    Words words;
    __get_cpuid_count(leaf, subleaf, &words.eax, &words.ebx, &words.ecx, &words.edx);
    return words;
  };
  // Its EAX is the number of its last subleaf.
  Words leaf7 = read(7);
  Cpu cpu{.leaf1Ecx = read(1).ecx,
          .leaf7Ebx = leaf7.ebx,
          .leaf7Ecx = leaf7.ecx,
          .leaf7Edx = leaf7.edx,
          .leaf7Subleaf1Eax = leaf7.eax >= 1 ? read(7, 1).eax : 0,
          .extendedLeaf1Ecx = read(0x80000001).ecx};
  if ((cpu.leaf1Ecx & bit_OSXSAVE) != 0)
    asm volatile("xgetbv" : "=a"(cpu.savedState) : "c"(0) : "edx");
  // Linux lets a process use AMX only once it has asked. It refuses if a thread has a signal stack
  // that is too small for the registers.
  constexpr int tileData = 18;
  if ((cpu.savedState & amxState) != 0 &&
      ::syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, tileData) != 0)
    cpu.savedState &= ~amxState;
  return cpu;
}

#else

/// Linux's ABI for AArch64 requires NEON, so no bit is tested for it.
constexpr auto knownExtensions = std::to_array<Extension>({
    {1, &Cpu::capabilities, 0, 0, "neon"},
    {noLevel, &Cpu::capabilities, HWCAP_ASIMDDP, 0, "dotprod"},
});

constexpr auto archs = std::to_array<Arch>({{"aarch64+dotprod", 1, {"dotprod"}}, {"aarch64", 1}});

Cpu readHost() { return {static_cast<uint32_t>(::getauxval(AT_HWCAP))}; }

#endif

bool hasLevelOf(const Cpu &cpu, const Arch &arch) {
  return std::ranges::all_of(knownExtensions, [&](const Extension &extension) {
    return extension.level > arch.level || extension.isIn(cpu);
  });
}

bool has(const Cpu &cpu, std::string_view name) {
  return name.empty() || std::ranges::find(knownExtensions, name, &Extension::name)->isIn(cpu);
}

bool runs(const Cpu &cpu, const Arch &arch) {
  return hasLevelOf(cpu, arch) &&
         std::ranges::all_of(arch.needs, [&](std::string_view name) { return has(cpu, name); });
}

} // namespace

// A virtual machine takes microseconds for each CPUID, so the bits are read once.
const Cpu &Cpu::host() {
  static const Cpu cpu = readHost();
  return cpu;
}

const char *Cpu::level() const {
  auto isLevel = [&](const Arch &arch) { return arch.needs[0].empty() && runs(*this, arch); };
  return std::ranges::find_if(archs, isLevel)->name;
}

const char *Cpu::bestArch() const {
  return std::ranges::find_if(archs, [&](const Arch &arch) { return runs(*this, arch); })->name;
}

std::optional<int64_t> Cpu::scoreOf(std::string_view arch) const {
  const auto *found = std::ranges::find(archs, arch, &Arch::name);
  if (found == archs.end() || !runs(*this, *found))
    return std::nullopt;
  return archs.end() - found;
}

std::string Cpu::extensions() const {
  std::vector<std::string_view> names;
  for (const Extension &extension : knownExtensions)
    if (!extension.name.empty() && extension.isIn(*this))
      names.push_back(extension.name);
  return fmt::to_string(fmt::join(names, " "));
}

std::vector<std::string_view> Cpu::extensionsMissingFor(std::string_view arch) const {
  std::vector<std::string_view> missing;
  const auto *found = std::ranges::find(archs, arch, &Arch::name);
  if (found != archs.end() && hasLevelOf(*this, *found))
    for (std::string_view name : found->needs)
      if (!has(*this, name))
        missing.push_back(name);
  return missing;
}

} // namespace tw::rt
