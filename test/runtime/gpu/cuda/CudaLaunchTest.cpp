// What a launch asks of CUDA beyond its groups, alone and as a node of a graph.

#include "test/runtime/gpu/cuda/CudaFixture.h"

namespace tw::rt {
namespace {

using namespace test;
using testing::ElementsAre;
using testing::HasSubstr;

class CudaLaunches : public CudaFixture {
protected:
  /// The executable's only symbol.
  static constexpr SizeRef rows = 0;

  SizeRef append(SizeOp op) {
    executable.sizeOps.push_back(op);
    return static_cast<SizeRef>(executable.sizeOps.size());
  }
  SizeRef constant(int64_t value) { return append({.constant = value}); }

  CudaLaunch &second() { return executable.launches[1].cuda; }
  const FakeCuda::Launch &seen() { return fake.launches.at("divide"); }

  void addMap(TensorMap map) {
    second().tensorMaps.push_back(std::move(map));
    ++fake.kernels["divide"].tensorMaps;
  }
};

// The first call of a shape launches each kernel, and the second a graph.
TEST_F(CudaLaunches, CarryTheirAttributes) {
  executable.launches[0].cuda.startsEarly = true;
  second() = {.sharedBytes = 200'000, .clusterSize = rows, .startsEarly = true};
  ASSERT_EQ(load(), "ok");
  for (int64_t size : {4, 4, 2, 2}) {
    fake.launches.clear();
    ASSERT_EQ(run(size), "ok");
    EXPECT_EQ(seen().sharedBytes, 200'000U);
    EXPECT_EQ(seen().clusterSize, size);
    EXPECT_TRUE(seen().startsEarly);
    EXPECT_FALSE(fake.launches.at("lookUp").startsEarly);
  }
  EXPECT_EQ(fake.calls["cuGraphLaunch"], 2);
}

TEST_F(CudaLaunches, OfASingleKernelOverlapTheWorkBefore) {
  executable.launches.pop_back();
  executable.launches[0].cuda.startsEarly = true;
  ASSERT_EQ(load(), "ok");
  ASSERT_EQ(runModel(model, {integers("ids", {3}, validIds(3, 0))}).outcome, "ok");
  EXPECT_TRUE(fake.launches.at("lookUp").startsEarly);
}

TEST_F(CudaLaunches, StartEarlyOnlyIfTheKernelWaits) {
  ASSERT_EQ(load(), "ok");
  for (int call = 0; call < 2; ++call) {
    ASSERT_EQ(run(3), "ok");
    EXPECT_FALSE(seen().startsEarly);
  }
}

TEST_F(CudaLaunches, OfGroupsThatStayFillTheGpuOnce) {
  second() = {.clusterSize = constant(3), .groupsPerUnit = 2};
  fake.kernels["divide"].run = nullptr;
  ASSERT_EQ(load(), "ok");
  // The fake has 100 multiprocessors.
  for (auto [size, groups] : {std::pair{9, 9}, {900, 198}}) {
    ASSERT_EQ(runModel(model, {integers("ids", {size}, validIds(size))}).outcome, "ok");
    EXPECT_EQ(seen().groups, groups);
  }
}

TEST_F(CudaLaunches, DescribeTensorsByTheCallsSizesAndMemory) {
  addMap({2,
          TW_F16,
          constant(8),
          {{constant(40), constant(1), constant(64)}, {rows, constant(48), constant(16)}}});
  ASSERT_EQ(load(), "ok");
  ASSERT_EQ(run(5), "ok");
  ASSERT_EQ(run(5), "ok");
  FakeCuda::TensorMap before = seen().tensorMaps.at(0);
  EXPECT_THAT(before.extents, ElementsAre(40, 5, 0, 0, 0));
  EXPECT_THAT(before.strides, ElementsAre(96, 0, 0, 0));
  EXPECT_THAT(before.box, ElementsAre(64, 16, 0, 0, 0));
  EXPECT_EQ(before.start % 4096, 16U);
  // CU_TENSOR_MAP_DATA_TYPE_FLOAT16 and CU_TENSOR_MAP_SWIZZLE_128B
  EXPECT_EQ(before.type, 6);
  EXPECT_EQ(before.swizzle, 3);

  fake.calls.clear();
  ASSERT_EQ(run(5), "ok");
  EXPECT_EQ(fake.calls["cuTensorMapEncodeTiled"], 0);
  // A larger call moves the output.
  ASSERT_EQ(run(100), "ok");
  cuda::Address moved = seen().tensorMaps.at(0).start;
  ASSERT_EQ(run(5), "ok");
  EXPECT_NE(moved, before.start);
  EXPECT_EQ(seen().tensorMaps.at(0).start, moved);
  EXPECT_EQ(seen().tensorMaps.at(0).extents, before.extents);
}

TEST_F(CudaLaunches, WalkPixelsAtOneTap) {
  TensorMap::Axis outer{rows, constant(16), constant(1)};
  TensorMap::Axis taps{constant(7), constant(32), constant(1)};
  addMap({0,
          TW_F32,
          constant(0),
          {{constant(12), constant(1), constant(16)}, outer, outer, taps, outer},
          64});
  ASSERT_EQ(load(), "ok");
  ASSERT_EQ(run(2), "ok");
  const FakeCuda::TensorMap &map = seen().tensorMaps.at(0);
  EXPECT_EQ(map.pixels, 64U);
  EXPECT_THAT(map.upperCorner, ElementsAre(0, 0, -6));
  // CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 and CU_TENSOR_MAP_SWIZZLE_64B
  EXPECT_EQ(map.type, 11);
  EXPECT_EQ(map.swizzle, 2);
}

TEST_F(CudaLaunches, SkipEmptyTensorsAndRefuseHugeOnes) {
  SizeRef lessOne = append({SizeOp::Add, rows, constant(-1)});
  SizeRef extent = append({SizeOp::Mul, lessOne, constant(int64_t{1} << 31)});
  addMap({0, TW_BF16, constant(0), {{extent, constant(1), constant(64)}}});
  ASSERT_EQ(load(), "ok");
  EXPECT_EQ(run(1), "ok");
  EXPECT_THAT(run(2), HasSubstr(R"(cannot describe the tensors of kernel "div")"));
}

} // namespace
} // namespace tw::rt
