// The names of architectures with features, and the one that suits a processor.

#include "passes/target/CpuFeatures.h"
#include "runtime/cpu/Cpu.h"

#include "llvm/ADT/StringExtras.h"

#include <gmock/gmock.h>

namespace tw {
namespace {

std::string outcomeOf(llvm::StringRef name) {
  llvm::Expected<Target> target = Target::named(name);
  if (!target)
    return toString(target.takeError());
  return target->name + (target->hasByteDot ? " bytes" : "") + (target->hasBf16Dot ? " bf16" : "");
}

std::string bestWith(const std::string &beyondAvx2) {
  std::string names = "cx16 popcnt sahf sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt "
                      "movbe xsave " +
                      beyondAvx2;
  llvm::StringMap<bool> extensions;
  for (llvm::StringRef name : llvm::split(names, ' '))
    extensions[name] = true;
  return bestTargetFor(extensions).name;
}

TEST(CpuFeatures, HaveOneOrderInAName) {
  EXPECT_EQ(outcomeOf("x86-64-v4"), "x86-64-v4");
  EXPECT_EQ(outcomeOf("x86-64-v4+bf16+vnni"), "x86-64-v4+vnni+bf16 bytes bf16");
  EXPECT_EQ(outcomeOf("x86-64-v4+bf16"), "x86-64-v4+bf16 bf16");
  EXPECT_EQ(outcomeOf("x86-64-v3+vnni+vnni"), "x86-64-v3+vnni bytes");
  EXPECT_EQ(outcomeOf("aarch64+dotprod"), "aarch64+dotprod bytes");
}

TEST(CpuFeatures, MustSuitTheLevel) {
  EXPECT_EQ(outcomeOf("x86-64-v2+vnni"),
            "architecture x86-64-v2 cannot have +vnni, which is for x86-64-v3 or x86-64-v4");
  EXPECT_EQ(outcomeOf("aarch64+bf16"),
            "architecture aarch64 cannot have +bf16, which is for x86-64-v4");
  EXPECT_EQ(outcomeOf("x86-64-v4+vnnni"),
            "unknown feature \"vnnni\" in architecture "
            "\"x86-64-v4+vnnni\"; choose vnni, bf16, amx, dotprod; did "
            "you mean \"vnni\"?");
  EXPECT_THAT(outcomeOf("x86-64-v4+"), testing::StartsWith("unknown feature \"\""));
  EXPECT_THAT(outcomeOf("native+vnni"), testing::HasSubstr("name a level"));
  EXPECT_THAT(outcomeOf("+vnni"), testing::StartsWith("unknown architecture"));
}

TEST(CpuFeatures, FollowTheProcessorsExtensions) {
  std::string avx512 = "avx512f avx512bw avx512cd avx512dq avx512vl ";
  EXPECT_EQ(bestWith("avxvnni"), "x86-64-v3+vnni");
  EXPECT_EQ(bestWith("avx512f avx512vnni avx512bf16"), "x86-64-v3");
  EXPECT_EQ(bestWith(avx512 + "avxvnni"), "x86-64-v4");
  EXPECT_EQ(bestWith(avx512 + "avx512vnni avx512bf16"), "x86-64-v4+vnni+bf16");
  EXPECT_EQ(bestWith(avx512 + "avx512vnni amx-int8"), "x86-64-v4+vnni");
  EXPECT_EQ(bestWith(avx512 + "avx512vnni amx-int8 amx-bf16"), "x86-64-v4+vnni+amx");
}

// The compiler asks LLVM, and the runtime reads CPUID itself.
TEST(CpuFeatures, AreTheSameForTheCompilerAndTheRuntime) {
  const rt::Cpu &cpu = rt::Cpu::host();
  EXPECT_EQ(llvm::cantFail(Target::named("native")).name, cpu.bestArch());
  for (const char *arch : {"x86-64-v3", "x86-64-v3+vnni", "x86-64-v4+vnni", "x86-64-v4+bf16"})
    EXPECT_EQ(!errorToBool(llvm::cantFail(Target::named(arch)).checkRunsHere()),
              cpu.scoreOf(arch).has_value())
        << arch;
}

} // namespace
} // namespace tw
