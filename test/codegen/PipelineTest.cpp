// The reproducer that an internal error leaves.

#include "codegen/Pipeline.h"

#include "ir/Context.h"

#include "llvm/Support/FileSystem.h"

#include <gmock/gmock.h>

namespace tw {
namespace {

using testing::HasSubstr;

constexpr StringRef graph = R"(tw.graph(%x: u8[4]) {
  %0 = tw.weight u8[4] = "01020304"
  %1 = tw.map add %x, %0 : u8[4]
  tw.output ["y"] %1 : u8[4]
})";

std::string failWith(ErrorKind kind, const Target &target) {
  Context context;
  auto module = llvm::cantFail(context.parse(graph, "test.mlir"));
  CompileError error =
      takeError(runPasses(*module, target, {}, [&] { return makeError(kind, "broken"); }));
  EXPECT_EQ(error.kind, kind);
  return error.text;
}

TEST(Pipeline, AnInternalErrorLeavesTheGraphAsItWasGiven) {
  Target target = llvm::cantFail(Target::forGpu({}, "sm_90a"));
  target.precision = Precision::Bf16;
  std::string message = failWith(ErrorKind::Internal, target);
  auto [start, path] = StringRef(message).split("A reproducer is in ");
  ASSERT_EQ(start, "broken\nThis is a bug in Tenweld. ");
  std::string text = llvm::cantFail(MappedFile::open(path))->contents().str();
  EXPECT_FALSE(llvm::sys::fs::remove(path));

  EXPECT_THAT(text, HasSubstr(".mlir --tw-compile='arch=sm_90a precision=bf16'"));
  EXPECT_THAT(text, HasSubstr(".mlir --arch sm_90a --device cuda --precision bf16"));
  Context context;
  EXPECT_THAT(printModule(*llvm::cantFail(context.parse(text, path))),
              testing::AllOf(HasSubstr("01020304"), HasSubstr("tw.map add %x"),
                             Not(HasSubstr("tw.launch"))));
}

TEST(Pipeline, ARefusedModelLeavesNothing) {
  EXPECT_EQ(failWith(ErrorKind::Model, llvm::cantFail(Target::named("x86-64-v3"))), "broken");
}

} // namespace
} // namespace tw
