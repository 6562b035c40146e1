// The default number of threads, and the probes that run on them.

#include "runtime/cpu/Processors.h"
#include "test/runtime/CApiSupport.h"

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

namespace tw::rt {
namespace {

std::optional<size_t> quotaAmong(const std::map<std::string, std::string> &files) {
  std::filesystem::path root = testing::TempDir() + "tenweld-cgroup-" + std::to_string(::getpid());
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  std::optional<size_t> quota = processorQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

constexpr const char *version2 = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                 "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

TEST(Processors, TakesTheLowestQuotaOnTheWayUp) {
  EXPECT_EQ(quotaAmong({{"proc/self/mountinfo", version2},
                        {"proc/self/cgroup", "0::/pod/app/task\n"},
                        {"sys/fs/cgroup/pod/app/task/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"}}),
            3U);
}

TEST(Processors, ReadsTheQuotaAtTheTopOfANamespace) {
  EXPECT_EQ(quotaAmong({{"proc/self/mountinfo", version2},
                        {"proc/self/cgroup", "0::/\n"},
                        {"sys/fs/cgroup/cpu.max", "10000 100000\n"}}),
            1U);
}

TEST(Processors, FindsAGroupInsideAVersion1Container) {
  std::map<std::string, std::string> files = {
      {"proc/self/mountinfo",
       "40 9 0:30 / /groups/cpuset ro - cgroup cgroup rw,cpuset\n"
       "41 9 0:31 /box\\134x2d1 /groups/cpu\\040time ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"},
      {"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/box\\x2d1/service\n"},
      {"groups/cpu time/cpu.cfs_quota_us", "400000\n"},
      {"groups/cpu time/cpu.cfs_period_us", "100000\n"}};
  EXPECT_EQ(quotaAmong(files), 4U);
  files["groups/cpu time/service/cpu.cfs_quota_us"] = "100000\n";
  files["groups/cpu time/service/cpu.cfs_period_us"] = "50000\n";
  EXPECT_EQ(quotaAmong(files), 2U);
  files["proc/self/cgroup"] = "4:cpu,cpuacct:/box\\x2d12\n";
  EXPECT_EQ(quotaAmong(files), std::nullopt);
}

TEST(Processors, FindsNoQuotaWhereNoneIsSet) {
  EXPECT_EQ(quotaAmong({}), std::nullopt);
  EXPECT_EQ(quotaAmong({{"proc/self/mountinfo", "41 9 0:31 / /cpu rw - cgroup cgroup rw,cpu\n"},
                        {"proc/self/cgroup", "1:cpu:/\n0::/\n"},
                        {"cpu/cpu.cfs_quota_us", "-1\n"},
                        {"cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

TEST(Processors, FollowsTheAffinityMask) {
  size_t threads = 0;
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(resolveThreads(threads), nullptr);
  }).join();
  EXPECT_EQ(threads, 1U);
}

TEST(Ceilings, AreWithinWhatACoreCanDo) {
  tw_ceilings ceilings{.struct_size = sizeof(ceilings)};
  ASSERT_EQ(test::outcomeOf(tw_measure_ceilings(1, &ceilings)), "ok");
  // At 6 GHz, two AVX-512 units do 384 GFLOP/s. More would mean that the work was optimised away.
  EXPECT_GT(ceilings.flops_per_second, 1e8);
  EXPECT_LT(ceilings.flops_per_second, 4e11);
  EXPECT_GT(ceilings.bytes_per_second, 1e7);
  EXPECT_LT(ceilings.bytes_per_second, 1e12);
}

TEST(Ceilings, RefuseWrongArguments) {
  tw_ceilings ceilings{};
  EXPECT_THAT(test::outcomeOf(tw_measure_ceilings(1, &ceilings)),
              testing::HasSubstr("struct_size"));
  ceilings.struct_size = sizeof(ceilings);
  EXPECT_EQ(test::outcomeOf(tw_measure_ceilings(5000, &ceilings)),
            "usage: cannot use 5000 threads; the most is 1024");
}

} // namespace
} // namespace tw::rt
