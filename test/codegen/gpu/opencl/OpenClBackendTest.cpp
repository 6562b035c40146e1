// What the OpenCL back end refuses, and that its images are repeatable.

#include "codegen/gpu/opencl/OpenClBackend.h"

#include "ir/dialect/Context.h"

#include <gmock/gmock.h>

namespace tw::gpu {
namespace {

using testing::HasSubstr;

class OpenClBackend : public testing::TestWithParam<GpuTarget::Language> {
protected:
  /// Compiles a kernel that squares a vector, for a device without f64.
  Expected<std::string> compileSquare(DType dtype, int64_t lanes) {
    GpuTarget gpu{.language = GetParam(), .hasF64 = false};
    std::unique_ptr<GpuEmitter> emitter = makeOpenClEmitter(context.get(), gpu);
    GpuEmitter &e = *emitter;
    e.kernel("square", 0, 1, 0, 1, [&] {
      Ptr data = e.pointerArgument(0, dtype).aligned(lanes * sizeOf(dtype));
      Val value = data.load(lanes);
      data.store(value * value);
    });
    return e.compile(/*stopsAtLlvmIr=*/false);
  }

  Context context;
};

TEST_P(OpenClBackend, NeedsNoF64ForF32) {
  Expected<std::string> image = compileSquare(DType::F32, 4);
  ASSERT_TRUE(static_cast<bool>(image)) << takeError(image.takeError()).text;
  EXPECT_THAT(*image, HasSubstr("square"));
}

TEST_P(OpenClBackend, ImageDoesNotDependOnEarlierOnes) {
  std::string first = llvm::cantFail(compileSquare(DType::F32, 4));
  // Often enough for the allocator to give a function the address of an earlier, different one.
  for (int round = 0; round < 50; ++round) {
    llvm::cantFail(compileSquare(DType::I32, 1));
    ASSERT_EQ(llvm::cantFail(compileSquare(DType::F32, 4)), first) << "round " << round;
  }
}

TEST_P(OpenClBackend, RefusesF64ForDeviceWithoutIt) {
  Expected<std::string> image = compileSquare(DType::F64, 2);
  ASSERT_FALSE(static_cast<bool>(image));
  CompileError error = takeError(image.takeError());
  EXPECT_EQ(error.kind, ErrorKind::Model);
  EXPECT_THAT(error.text, HasSubstr("kernel \"square\" needs f64"));
}

TEST_P(OpenClBackend, ReportsInstructionOutsideItsSubset) {
  Expected<std::string> image = compileSquare(DType::F32, 32);
  ASSERT_FALSE(static_cast<bool>(image));
  CompileError error = takeError(image.takeError());
  EXPECT_EQ(error.kind, ErrorKind::Internal);
  EXPECT_THAT(error.text, HasSubstr("load <32 x float>"));
}

INSTANTIATE_TEST_SUITE_P(Languages, OpenClBackend,
                         testing::Values(GpuTarget::SpirV, GpuTarget::OpenClC));

} // namespace
} // namespace tw::gpu
