// The reproducer that an internal error leaves.

#include "codegen/driver/Pipeline.h"

#include "ir/dialect/Context.h"
#include "ir/support/InputFile.h"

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
  std::string text = llvm::cantFail(InputFile::open(path))->contents().str();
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

TEST(Pipeline, APassThatRunsOutOfMemoryIsNoBug) {
  Context context;
  auto module = llvm::cantFail(context.parse(R"(
    tw.graph(%x: f32[1, 268435456], %w: f32[268435456, 268435456]) {
      %0 = tw.matmul %x, %w : f32[1, 268435456], f32[268435456, 268435456] -> f32[1, 268435456]
      tw.output ["y"] %0 : f32[1, 268435456]
    })",
                                             "test.mlir"));
  // No machine has room for the narrow copy, so the elements are never read.
  mlir::Block &body = graphOf(*module).getBody();
  Value input = body.getArgument(1);
  auto builder = OpBuilder::atBlockBegin(&body);
  BlobRef blob = Blob::inMemory(std::make_shared<std::byte>(), int64_t{1} << 58);
  input.replaceAllUsesWith(WeightOp::create(builder, input.getLoc(), input.getType(), blob));

  Target target = llvm::cantFail(Target::named("x86-64-v3"));
  target.precision = Precision::F16;
  CompileError error = takeError(runPasses(*module, target, {}));
  EXPECT_EQ(error.kind, ErrorKind::System);
  EXPECT_THAT(error.text, testing::EndsWith("could not allocate 144115188075855872 bytes"));
}

} // namespace
} // namespace tw
