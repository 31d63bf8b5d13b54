#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <map>

#include "base/control_groups.h"
#include "base/element.h"
#include "base/files.h"
#include "base/names.h"
#include "base/random.h"
#include "base/thread_pool.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace rectifier {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The known answers that the authors publish with Random123.
TEST(Random, PhiloxGivesThePublishedAnswers) {
  EXPECT_THAT(philox(0, {}).word, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox(0x299f31d0a4093822, {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}).word,
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Random, NormalDrawsHaveTheNormalMoments) {
  RandomStream stream(1, Purpose::synthetic, 0);
  constexpr int draws = 200000;
  double moment[5] = {};
  for (int i = 0; i < draws; ++i) {
    const double value = stream.normal();
    for (int power = 1; power < 5; ++power) moment[power] += std::pow(value, power) / draws;
  }
  EXPECT_NEAR(moment[1], 0, 0.01);
  EXPECT_NEAR(moment[2], 1, 0.015);
  EXPECT_NEAR(moment[4], 3, 0.1);
}

TEST(Element, Bf16RoundsToNearestEvenAndKeepsNan) {
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_TRUE(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(0x7FFFFFFFU)))));
}

TEST(ThreadPool, EveryIndexRunsOnceAmongBackgroundTasks) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 200; ++count) {
      int background = 0;
      auto task = pool.submit([&] { pool.parallel_for(3, [&](int64_t, int) { ++background; }); });
      std::vector<int> runs(count);
      pool.parallel_for(count, [&](int64_t index, int worker) { runs[index] += worker < threads; });
      pool.wait(task);
      ASSERT_EQ(runs, std::vector<int>(count, 1));
      ASSERT_EQ(background, 3);
    }
  }
}

TEST(ThreadPool, AnExceptionReachesTheCallerAndThePoolGoesOn) {
  ThreadPool pool(3);
  const auto throwing = [](int64_t index, int) {
    if (index == 7) throw InputError("seven");
  };
  EXPECT_EQ(test::refusal([&] { pool.parallel_for(20, throwing); }), "seven");
  EXPECT_EQ(test::refusal([&] { pool.parallel_for(7, throwing); }), "not refused");
}

TEST(Files, AnUncommittedWriteLeavesTheOldFileAndNothingElse) {
  const test::TemporaryFolder folder;
  write_file(folder / "a", "old");
  AtomicFile(folder / "a").write("new");
  EXPECT_EQ(MappedFile(folder / "a").text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, AFolderOrAMissingFileIsRefusedByName) {
  const test::TemporaryFolder folder;
  EXPECT_THAT(test::refusal([&] { MappedFile{folder.path()}; }), HasSubstr("is not a file"));
  EXPECT_THAT(test::refusal([&] { MappedFile{folder / "gone"}; }), HasSubstr("gone"));
}

TEST(Names, AMisspeltNameGetsTheNearestOne) {
  const std::vector<std::string> valid{"epochs", "batch", "momentum"};
  EXPECT_EQ(index_of_name("batch", valid, "key"), 1);
  EXPECT_THAT(test::refusal([&] { index_of_name("momentun", valid, "key"); }),
              HasSubstr("did you mean 'momentum'?"));
}

TEST(AtomicFile, KeepsTwoWritersOfALongNameApart) {
  const test::TemporaryFolder folder;
  const std::filesystem::path path = folder / std::string(255, 'x');
  AtomicFile first(path);
  AtomicFile second(path);
  first.write("the first");
  second.write("second");
  first.commit();
  EXPECT_EQ(MappedFile(path).text(), "the first");
  second.commit();
  EXPECT_EQ(MappedFile(path).text(), "second");
}

TEST(ControlGroups, GiveTheTightestLimitOnTheWayDown) {
  const auto allowance = [](const std::map<std::string, std::string>& files) {
    const test::TemporaryFolder root;
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((root / name).parent_path());
      std::ofstream(root / name) << text;
    }
    const Allowance found = control_group_allowance(root.path());
    return std::pair<int64_t, int64_t>(found.memory.value_or(0), found.cores.value_or(0));
  };
  using Pair = std::pair<int64_t, int64_t>;
  EXPECT_EQ(allowance({}), Pair(0, 0));
  EXPECT_EQ(allowance({{"proc/self/cgroup", "0::/slurm/job_7/step_0\n"},
                       {"sys/fs/cgroup/slurm/memory.max", "9000\n"},
                       {"sys/fs/cgroup/slurm/job_7/memory.max", "4000\n"},
                       {"sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000\n"},
                       {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"},
                       {"sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/slurm/job_8/memory.max", "1000\n"}}),
            Pair(4000, 3));
  EXPECT_EQ(allowance({{"proc/self/cgroup", "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n"},
                       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n"},
                       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
                       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            Pair(5000, 2));
}

}  // namespace
}  // namespace rectifier
