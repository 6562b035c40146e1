// A hand-built executable for the tests of GPUs: y[i] = 600 / table[ids[i]], in two launches with a
// group for each i. Each launch can fault.

#pragma once

#include "test/runtime/CApiSupport.h"
#include "test/runtime/PlainModel.h"

#include <array>

namespace tw::test {

constexpr int64_t dividend = 600;
constexpr std::array<int64_t, 4> divisors = {1, 2, 3, 0};

/// The kernels are `lookUp(ids, table, slot)` and `divide(slot, null, y)`. The second claims
/// `flopsPerRow` operations for each i.
inline rt::Executable quotients(rt::GpuImage image, int64_t flopsPerRow = 1) {
  using rt::BufferRef;
  using rt::FaultSite;
  using rt::SizeOp;
  enum : uint8_t { Rows, Eight, Bytes, FlopsPerRow, Flops };
  auto table = std::make_shared<decltype(divisors)>(divisors);
  return {
      .symbols = {"rows"},
      .sizeOps = {{.constant = 8},
                  {SizeOp::Mul, Rows, Eight},
                  {.constant = flopsPerRow},
                  {SizeOp::Mul, Rows, FlopsPerRow}},
      .inputs = {{"ids", TW_I64, {Rows}}},
      .outputs = {{"y", TW_I64, {Rows}}},
      .slots = {Bytes},
      .weights = {{{table, reinterpret_cast<const std::byte *>(table->data())}, sizeof(*table)}},
      .launches =
          {{.kernel = "gather",
            .buffers = {{BufferRef::Input, 0}, {BufferRef::Weight, 0}, {BufferRef::Slot, 0}},
            .faultSites = {{"Gather"}},
            .tasks = Rows,
            .scratchBytes = Eight,
            .flops = Rows,
            .bytes = Bytes,
            .entry = "lookUp",
            .groupSize = 32},
           {.kernel = "div",
            .buffers = {{BufferRef::Slot, 0}, {}, {BufferRef::Output, 0}},
            .faultSites = {{"Div", "integer division by zero"}},
            .tasks = Rows,
            .scratchBytes = Eight,
            .flops = Flops,
            .bytes = Bytes,
            .entry = "divide",
            .groupSize = 32}},
      .image = std::move(image)};
}

inline ModelPtr modelOf(rt::ProgramRef program) {
  return ModelPtr(new rt::PlainModel(std::move(program), 1, "test"));
}

/// Ids that cycle through the divisors that are not zero, from `first` on.
inline std::vector<int64_t> validIds(int64_t rows, int64_t first = 0) {
  std::vector<int64_t> ids(rows);
  for (int64_t row = 0; row < rows; ++row)
    ids[row] = (first + row) % 3;
  return ids;
}

/// The run's outcome. If that is "ok", the results are checked.
inline std::string runQuotients(const ModelPtr &model, const std::vector<int64_t> &ids) {
  Result result = runModel(model, {integers("ids", {std::ssize(ids)}, ids)});
  if (result.outcome != "ok")
    return result.outcome;
  std::vector<int64_t> expected;
  expected.reserve(ids.size());
  for (int64_t id : ids)
    expected.push_back(dividend / divisors.at(id));
  EXPECT_EQ(result.outputs.size(), 1U);
  EXPECT_EQ(result.outputs.at(0).elements<int64_t>(), expected);
  return result.outcome;
}

/// The time of each launch.
inline std::vector<double> profileQuotients(const ModelPtr &model,
                                            const std::vector<int64_t> &ids) {
  HostTensor input = integers("ids", {std::ssize(ids)}, ids);
  tw_tensor view = input.view();
  std::vector<HostTensor> outputs;
  tw_profile *profile = nullptr;
  EXPECT_EQ(outcomeOf(tw_model_profile(model.get(), &view, 1, appendOutput, &outputs, &profile)),
            "ok");
  std::vector<double> seconds;
  for (size_t index = 0; profile && index < tw_profile_launch_count(profile); ++index)
    seconds.push_back(tw_profile_launch(profile, index)->seconds);
  tw_profile_free(profile);
  return seconds;
}

} // namespace tw::test
