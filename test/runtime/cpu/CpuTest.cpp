// What the feature bits of CPUID allow. The bits' numbers are from Intel's and AMD's manuals.

#include "runtime/cpu/Cpu.h"
#include "runtime/file/BestExecutable.h"

#include <gmock/gmock.h>

#ifdef __x86_64__

namespace tw::rt {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint32_t avx512f = 1 << 16, avx512Vnni = 1 << 11, avxVnni = 1 << 4, avx512Bf16 = 1 << 5;

/// As a Ryzen 7000 reports them.
constexpr Cpu zen4{.leaf1Ecx = 0x7ef8320b,
                   .leaf7Ebx = 0xf1bf97a9,
                   .leaf7Ecx = 0x00405fce,
                   .leaf7Subleaf1Eax = 0x00000020,
                   .extendedLeaf1Ecx = 0x75c237ff,
                   .savedState = 0xe7};

constexpr Cpu flipped(Cpu cpu, uint32_t Cpu::*word, uint32_t bits) {
  cpu.*word ^= bits;
  return cpu;
}

constexpr Cpu everything = flipped(zen4, &Cpu::leaf7Subleaf1Eax, avxVnni);

std::string choiceOf(const Cpu &cpu, std::initializer_list<const char *> archs) {
  Package package;
  for (const char *arch : archs)
    package.executables.push_back({.code = MachineCode(), .arch = arch});
  const Executable *best = bestExecutable(package, cpu);
  return best ? best->arch : "none";
}

TEST(Cpu, Zen4HasTheVnniOfAvx512Alone) {
  EXPECT_STREQ(zen4.level(), "x86-64-v4");
  EXPECT_STREQ(zen4.bestArch(), "x86-64-v4+vnni+bf16");
  EXPECT_EQ(zen4.extensions(), "sse4.2 avx avx2 fma avx512f avx512bw avx512cd avx512dq avx512vl "
                               "avx512vnni avx512bf16");
  EXPECT_EQ(choiceOf(zen4, {"x86-64-v3+vnni", "x86-64-v2"}), "x86-64-v2");
  EXPECT_THAT(zen4.extensionsMissingFor("x86-64-v3+vnni"), ElementsAre("avxvnni"));
}

TEST(Cpu, EachFeatureHasItsOwnBit) {
  EXPECT_STREQ(flipped(zen4, &Cpu::leaf7Subleaf1Eax, avx512Bf16).bestArch(), "x86-64-v4+vnni");
  EXPECT_STREQ(flipped(everything, &Cpu::leaf7Ecx, avx512Vnni).bestArch(), "x86-64-v4+bf16");
  EXPECT_STREQ(flipped(everything, &Cpu::leaf7Ebx, avx512f).bestArch(), "x86-64-v3+vnni");
  EXPECT_STREQ(flipped(zen4, &Cpu::leaf7Ebx, avx512f).bestArch(), "x86-64-v3");
}

TEST(Cpu, AFeatureNeedsTheSystemToSaveItsRegisters) {
  Cpu withoutZmm = flipped(everything, &Cpu::savedState, 0xe0);
  EXPECT_STREQ(withoutZmm.bestArch(), "x86-64-v3+vnni");
  EXPECT_EQ(withoutZmm.extensions(), "sse4.2 avx avx2 fma avxvnni");
  EXPECT_THAT(withoutZmm.extensionsMissingFor("x86-64-v4+vnni"), IsEmpty());
  EXPECT_EQ(flipped(everything, &Cpu::savedState, 0x04).extensions(), "sse4.2");
}

TEST(Cpu, AmxNeedsItsRegistersToo) {
  Cpu denied = flipped(everything, &Cpu::leaf7Edx, 0x03400000);
  EXPECT_STREQ(denied.bestArch(), "x86-64-v4+vnni+bf16");
  EXPECT_THAT(denied.extensionsMissingFor("x86-64-v4+vnni+amx"),
              ElementsAre("amx-int8", "amx-bf16"));
  Cpu allowed = flipped(denied, &Cpu::savedState, 0x60000);
  EXPECT_STREQ(allowed.bestArch(), "x86-64-v4+vnni+bf16+amx");
  EXPECT_EQ(choiceOf(allowed, {"x86-64-v4+vnni", "x86-64-v4+amx"}), "x86-64-v4+amx");
}

TEST(Cpu, TakesTheHighestLevelAndThenTheMostFeatures) {
  EXPECT_EQ(choiceOf(everything, {"x86-64-v3+vnni", "x86-64-v4"}), "x86-64-v4");
  EXPECT_EQ(choiceOf(everything, {"x86-64-v3", "x86-64-v3+vnni"}), "x86-64-v3+vnni");
  EXPECT_EQ(choiceOf(zen4, {"x86-64-v4", "x86-64-v4+bf16"}), "x86-64-v4+bf16");
  EXPECT_EQ(choiceOf(zen4, {"x86-64-v4+vnni", "x86-64-v4+vnni+bf16"}), "x86-64-v4+vnni+bf16");
  EXPECT_EQ(choiceOf(everything, {"x86-64-v4+amx", "aarch64+dotprod", ""}), "none");
}

} // namespace
} // namespace tw::rt

#endif
