#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>

#include "data/workspace.h"

namespace rectifier::data {
namespace {

using model::Fit;

class Cache : public Workspace {
 protected:
  Cache() {
    options.view = {{28, 28}, {32, 32}};
    options.augmentation.colour_noise = 0.1F;
    fill("a", 30, {40, 50});
    fill("b", 30, {40, 50});
  }

  Names epoch() { return epoch(prepare()); }
  Names epoch(const TrainingData& data) const {
    return transcript(data.training_batches({.batch_size = 7}), options.view.input);
  }

  std::vector<fs::path> files() const {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(cache)) {
      if (entry.is_regular_file()) paths.push_back(entry);
    }
    return paths;
  }

  size_t bytes() const {
    size_t total = 0;
    for (const fs::path& path : files()) total += fs::file_size(path);
    return total;
  }

  /// Runs `body` in a process of its own, and returns the signal that ended it, or its exit code.
  int in_child(const std::function<bool(ThreadPool&)>& body) {
    const pid_t child = fork();
    if (child == 0) {
      ThreadPool own(2);
      _exit(body(own) ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  }

  static constexpr size_t image_bytes = size_t{32} * 32 * 3;
};

TEST_F(Cache, ServesASecondRunAndLeavesTheDataAlone) {
  const auto modified = fs::last_write_time(root);
  const Names first = epoch();
  EXPECT_FALSE(reads_again());
  EXPECT_EQ(epoch(), first);
  EXPECT_EQ(prepare().cached_bytes(), 60 * image_bytes);
  EXPECT_EQ(fs::last_write_time(root), modified);
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(root), {}), 62);
}

TEST_F(Cache, NoticesEveryChangeAndDropsTheOldEntry) {
  prepare();
  const size_t before = bytes();
  const fs::path path = root / "a/1000.png";
  const auto modified = fs::last_write_time(path);
  write("a/1000.png", png(1, {40, 50}));
  fs::last_write_time(path, modified);
  EXPECT_TRUE(reads_again());
  fill("a", 1);
  EXPECT_TRUE(reads_again());
  fs::remove(root / "a/1001.png");
  const Names updated = epoch();
  EXPECT_EQ(bytes() / image_bytes, before / image_bytes);
  fs::remove_all(cache);
  EXPECT_EQ(epoch(), updated);
}

TEST_F(Cache, GivesTheSameSamplesWhenItIsTooSmall) {
  const Names expected = epoch();
  for (const size_t limit : {0, 100'000}) {
    fs::remove_all(cache);
    setenv("RECTIFIER_CACHE_GB", fmt::format("{}", static_cast<double>(limit) / 1e9).c_str(), 1);
    const TrainingData data = prepare();
    EXPECT_EQ(epoch(data), expected);
    EXPECT_LE(bytes(), limit + 100);
    EXPECT_THAT(data.findings().notes, Contains(HasSubstr("no room")));
  }
  EXPECT_FALSE(reads_again());
  unsetenv("RECTIFIER_CACHE_GB");
  EXPECT_EQ(prepare().cached_bytes(), 60 * image_bytes);
  setenv("RECTIFIER_CACHE_GB", "lots", 1);
  fill("a", 1);
  EXPECT_THAT(refusal_of(), HasSubstr("RECTIFIER_CACHE_GB is 'lots'"));
}

TEST_F(Cache, ThatIsNearlyFullStillHoldsAllAfterAChange) {
  setenv("RECTIFIER_CACHE_GB", "0.0003", 1);
  prepare();
  fill("a", 1, {40, 50});
  EXPECT_EQ(prepare().cached_bytes(), 61 * image_bytes);
}

TEST_F(Cache, AnUncachedImageThatChangesDuringARunStopsIt) {
  setenv("RECTIFIER_CACHE_GB", "0", 1);
  const TrainingData data = prepare();
  pictures({std::ranges::find(data.dataset().items, Split::train, &Item::split)->name});
  EXPECT_THAT(refusal([&] { epoch(data); }), HasSubstr("has changed"));
}

TEST_F(Cache, EvictsTheEntryUsedLongestAgoButNoneInUse) {
  setenv("RECTIFIER_CACHE_GB", "0.0005", 1);
  const auto use = [&](Fit fit) {
    options.view.fit = fit;
    return reads_again();
  };
  use(Fit::crop);
  use(Fit::stretch);
  use(Fit::pad);
  EXPECT_LE(bytes(), 500'000);
  EXPECT_FALSE(use(Fit::stretch));
  const TrainingData running = prepare();
  EXPECT_TRUE(use(Fit::crop));
  EXPECT_TRUE(use(Fit::pad));
  EXPECT_FALSE(use(Fit::stretch));
}

TEST_F(Cache, IsNotNeededWhenItsFolderCannotBeWrittenOrIsFull) {
  const Names expected = epoch();
  fs::remove_all(cache);
  EXPECT_EQ(in_child([&](ThreadPool& own) {
              std::signal(SIGXFSZ, SIG_IGN);
              const rlimit small{10'000, 10'000};
              setrlimit(RLIMIT_FSIZE, &small);
              return epoch(TrainingData(find_dataset(root, own), options, own)) == expected;
            }),
            0);
  EXPECT_EQ(epoch(), expected);
  setenv("RECTIFIER_CACHE", (root / "a/1000.png/cache").c_str(), 1);
  EXPECT_EQ(epoch(), expected);
  EXPECT_EQ(prepare().cached_bytes(), 60 * image_bytes);
}

TEST_F(Cache, IsMadeAgainIfDamaged) {
  const Names expected = epoch();
  for (const char* part : {"0", "1", "sizes"}) {
    for (const fs::path& path : files()) {
      if (path.filename() == part) fs::resize_file(path, fs::file_size(path) / 2);
    }
    EXPECT_EQ(epoch(), expected) << part;
    EXPECT_FALSE(reads_again()) << part;
  }
}

TEST_F(Cache, KeepsNothingOfAStoppedOrKilledPass) {
  const auto stop = [](int64_t done, int64_t) {
    if (done > 0) throw std::runtime_error("stopped");
  };
  EXPECT_THROW(TrainingData(find(), options, pool, stop), std::runtime_error);
  EXPECT_EQ(bytes(), 0);
  EXPECT_EQ(in_child([&](ThreadPool& own) {
              const TrainingData data(find_dataset(root, own), options, own,
                                      [](int64_t done, int64_t) {
                                        if (done > 0) raise(SIGKILL);
                                      });
              return true;
            }),
            SIGKILL);
  const fs::path draft = files().at(0).parent_path();
  EXPECT_TRUE(reads_again());
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(Cache, IsSharedByRunsThatStartTogether) {
  const auto run = [&](int threads) {
    ThreadPool own(threads);
    return epoch(TrainingData(find_dataset(root, own), options, own));
  };
  auto other = std::async(std::launch::async, run, 1);
  const Names first = run(4);
  EXPECT_EQ(other.get(), first);
  EXPECT_FALSE(reads_again());
  EXPECT_EQ(epoch(), first);
  EXPECT_LT(bytes(), 90 * image_bytes);
}

TEST_F(Cache, ForgetsThatImagesWereAwayDuringThePass) {
  const Dataset listed = find();
  fs::rename(root / "b", scratch / "away");
  EXPECT_THAT(refusal([&] { TrainingData(listed, options, pool); }), HasSubstr("does not exist"));
  fs::rename(scratch / "away", root / "b");
  EXPECT_THAT(prepare().findings().skipped, IsEmpty());
  write("b/empty.png", "");
  EXPECT_TRUE(reads_again());
  EXPECT_FALSE(reads_again());
}

TEST_F(Cache, IsMadeAgainIfItsPartsWereMixedUp) {
  const Names expected = epoch();
  for (const fs::path& path : files()) {
    if (path.filename() != "sizes") continue;
    std::string sizes;
    for (int part = 0; fs::exists(path.parent_path() / std::to_string(part)); ++part) {
      const fs::path file = path.parent_path() / std::to_string(part);
      if (part > 0) fs::resize_file(file, fs::file_size(file) / 2);
      sizes += fmt::format("{}\n", fs::file_size(file));
    }
    std::ofstream(path) << sizes;
  }
  EXPECT_EQ(epoch(), expected);
}

}  // namespace
}  // namespace rectifier::data
