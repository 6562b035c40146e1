// OpenCL, on the first device that the machine has, through OpenCL C.

#include "runtime/gpu/GpuProgram.h"
#include "test/runtime/gpu/Quotients.h"

#include <cstdlib>
#include <thread>

namespace tw::rt {
namespace {

using namespace test;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char *source = R"(
#define REST global char *scratch, global long *fault, long earlierSites, long rows
bool claim(global long *fault, long site) {
  return atomic_cmpxchg((global int *)fault, 0, (int)site) == 0;
}
kernel void lookUp(global long *ids, global long *table, global long *slot, REST) {
  long row = get_group_id(0), id = ids[row];
  if (id >= 4 && claim(fault, earlierSites + 1)) {
    fault[1] = id;
    fault[2] = 4;
  }
  if (get_local_id(0) == 31 && row < rows)
    slot[row] = table[id < 4 ? id : 0];
}
kernel void divide(global long *slot, global long *unused, global long *y, REST) {
  long row = get_group_id(0);
  if (slot[row] == 0)
    claim(fault, earlierSites + 1);
  else if (get_local_id(0) == 0)
    y[row] = 600 / slot[row];
})";

GpuApi discoverWith(const char *language) {
  ::setenv("TENWELD_OPENCL_LANGUAGE", language, 1);
  GpuApi api = discoverOpenCl("libOpenCL.so.1");
  ::unsetenv("TENWELD_OPENCL_LANGUAGE");
  return api;
}

class OpenCl : public testing::Test {
protected:
  void SetUp() override {
    if (api.gpus.empty())
      GTEST_SKIP() << api.reason;
  }

  std::string load(const std::string &text) {
    auto [failure, program] = loadOnGpu(*api.gpus.front(), quotients({GpuImage::OpenClC, text}));
    if (!failure)
      model = modelOf(program);
    return outcomeOf(failure.release());
  }

  GpuApi api = discoverWith("opencl-c");
  ModelPtr model;
};

TEST(OpenClLoader, SaysWhyItIsMissing) {
  EXPECT_THAT(discoverOpenCl("libtenweld-absent.so").reason, StartsWith("no driver: "));
  EXPECT_EQ(discoverOpenCl("libm.so.6").reason, "driver too old: it lacks clGetPlatformIDs");
}

TEST_F(OpenCl, RefusesAnUnknownLanguage) {
  EXPECT_EQ(discoverWith("metal").gpus.at(0)->info.problem,
            R"(TENWELD_OPENCL_LANGUAGE is "metal"; choose spirv or opencl-c)");
}

TEST_F(OpenCl, RunsAnySizeAndReportsFaults) {
  ASSERT_EQ(load(source), "ok");
  EXPECT_EQ(runQuotients(model, {0, 7}),
            R"(input: node "Gather": index 7 is out of range [-4, 3] for an axis of size 4)");
  EXPECT_EQ(runQuotients(model, {0, 3}), R"(input: node "Div": integer division by zero)");
  for (int64_t rows : {0, 5, 1000, 5})
    EXPECT_EQ(runQuotients(model, validIds(rows, rows)), "ok");
  EXPECT_STREQ(tw_last_run_device(), "opencl:0");
  EXPECT_THAT(profileQuotients(model, validIds(1000)), ElementsAre(Gt(0), Gt(0)));
}

TEST_F(OpenCl, RunsConcurrentCalls) {
  ASSERT_EQ(load(source), "ok");
  ASSERT_EQ(runQuotients(model, validIds(7)), "ok");
  std::vector<std::jthread> threads;
  for (int64_t first : {0, 1, 2, 3})
    threads.emplace_back([&, first] {
      for (int64_t call = 0; call < 50; ++call)
        EXPECT_EQ(runQuotients(model, validIds(1 + call % 7, first)), "ok");
    });
}

TEST_F(OpenCl, RefusesAKernelWithTooMuchLocalMemory) {
  int64_t limit = api.gpus.front()->info.sharedBytes;
  std::string outcome = load(fmt::format(R"(
    kernel void lookUp(global int *at) {{
      local char bytes[{}];
      bytes[at[0]] = 1;
      barrier(CLK_LOCAL_MEM_FENCE);
      at[0] = bytes[at[1]];
    }})",
                                         2 * limit));
  // Some drivers' compilers refuse it first.
  EXPECT_THAT(outcome,
              AnyOf(HasSubstr(fmt::format("bytes of local memory, but the limit is {}", limit)),
                    AllOf(HasSubstr("cannot build"), HasSubstr("shared data"))));
}

TEST_F(OpenCl, ReportsAFailedBuildWithTheLog) {
  EXPECT_THAT(load("kernel void lookUp() { undeclaredName = 1; }"),
              AllOf(StartsWith("system: opencl:0: cannot build"), HasSubstr("undeclaredName")));
}

} // namespace
} // namespace tw::rt
