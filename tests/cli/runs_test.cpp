#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

#include "cli/program.h"

namespace rectifier::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

class Runs : public Program {
 protected:
  /// The run must have ended as the unbroken one in `whole` did, with nothing left lying about.
  void expect_like_whole(const std::string& run) const {
    EXPECT_EQ(names_in(run), names_in("whole"));
    for (const char* name : {"/last.safetensors", "/best.safetensors", "/split.csv"}) {
      EXPECT_TRUE(read_text(at(run + name)) == read_text(at("whole") += name)) << run << name;
    }
    EXPECT_EQ(learned_columns(run), learned_columns("whole"));
  }

  /// metrics.csv without its last three columns, which are timings.
  std::string learned_columns(const std::string& run) const {
    std::istringstream table(read_text(at(run + "/metrics.csv")));
    std::string kept;
    for (std::string row; std::getline(table, row);) {
      for (int i = 0; i < 3; ++i) row.erase(row.rfind(','));
      kept += row + '\n';
    }
    return kept;
  }

  const std::string endless_train = quick_train + "--epochs 100000 ";
};

TEST_F(Runs, AFolderHoldsTheRunAndIsNeverOverwritten) {
  const Ended ended = run(quick_train + "--epochs 3");
  EXPECT_EQ(ended.code, 0);
  EXPECT_THAT(ended.err, HasSubstr("Epoch 3/3"));
  EXPECT_THAT(ended.err, Not(HasSubstr("\r")));
  EXPECT_THAT(ended.out, HasSubstr("runs/data-1/report.html"));
  EXPECT_THAT(names_in("runs/data-1"),
              testing::ElementsAre(".lock", "best.safetensors", "config.toml",
                                   "events.out.tfevents.rectifier", "last.safetensors",
                                   "metrics.csv", "report.html", "split.csv"));
  EXPECT_EQ(std::ranges::count(read_text(at("runs/data-1/metrics.csv")), '\n'), 4);
  EXPECT_THAT(read_text(at("runs/data-1/config.toml")), testing::StartsWith("format = 2\n"));

  // Its config.toml is a recipe that gives the same run again.
  const Ended again =
      run("train data --recipe runs/data-1/config.toml --quiet --device cpu --threads 1");
  EXPECT_EQ(again.err, "");
  EXPECT_TRUE(read_text(at("runs/data-2/last.safetensors")) ==
              read_text(at("runs/data-1/last.safetensors")));

  expect_refusal(quick_train + "--out runs/data-1", "--resume runs/data-1");
  expect_refusal(quick_train + "--out data/a", "not empty");
  EXPECT_EQ(names_in("data/a").size(), 20);
  EXPECT_THAT(run("train --resume runs/data-1").err, HasSubstr("already finished"));
}

TEST_F(Runs, SmallImagesGetTheFastNetwork) {
  const Ended ended = run("train data --device cpu --threads 1 --width 0.125 --epochs 1");
  EXPECT_EQ(ended.code, 0);
  EXPECT_THAT(ended.err, HasSubstr("Chose fast32"));
}

TEST_F(Runs, TheDataAreNotWrittenToFromInside) {
  EXPECT_EQ(run("train . --epochs 1 --width 0.25", "cd data").code, 0);
  EXPECT_THAT(names_in("data"), testing::ElementsAre("a", "b", "c"));
  EXPECT_TRUE(fs::exists(at("runs/data-1/best.safetensors")));
}

TEST_F(Runs, ARefusedRunLeavesNothingBehind) {
  write_text(at("data/a/broken.jpg"), "not an image");
  expect_refusal(quick_train + "--strict --out run", "broken.jpg");
  EXPECT_FALSE(fs::exists(at("run")));
  const Ended lenient = run(quick_train + "--epochs 1 --quiet --out run");
  EXPECT_EQ(lenient.code, 0);
  EXPECT_THAT(lenient.err, HasSubstr("broken.jpg"));
}

TEST_F(Runs, PhotosWithoutTheHubStopAtOnceAndNameTheFlagThatNeedsNone) {
  write_toy_classes(at("photos"), {{"a", 2}, {"b", 2}}, 1, 128);
  const std::string offline = "export HF_HUB_OFFLINE=1 HF_HUB_CACHE=hub RECTIFIER_CACHE=own-cache";
  const Ended ended = run("train photos --device cpu", offline);
  EXPECT_EQ(ended.code, 2);
  EXPECT_THAT(ended.err,
              testing::ContainsRegex("resnet18.a1_in1k is not cached.*add --model resnet18"));
  EXPECT_FALSE(fs::exists(at("runs")));
  EXPECT_FALSE(fs::exists(at("own-cache/data")));
  EXPECT_EQ(
      run("train photos --device cpu --model resnet18 --width 0.125 --epochs 1", offline).code, 0);
}

TEST_F(Runs, ASignalSavesAndSaysHowToResume) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const std::string name = "my run " + std::to_string(signal);
    Process process(at(""), endless_train + "--set checkpoint_share=0 --out '" + name + "'");
    ASSERT_TRUE(process.wait_for(at(name + "/split.csv")));
    process.signal(signal);
    const Ended ended = process.wait();
    EXPECT_EQ(ended.code, 128 + signal);
    EXPECT_THAT(ended.err, HasSubstr("rectifier train --resume '" + name + "'"));
    EXPECT_TRUE(fs::exists(at(name + "/last.safetensors")));
  }
}

TEST_F(Runs, ASecondRunInTheSameFolderIsRefused) {
  const Process first(at(""), endless_train + "--out run");
  ASSERT_TRUE(first.wait_for(at("run/config.toml")));
  expect_refusal(quick_train + "--out run", "Another run is using");
  expect_refusal("train --resume run", "Another run is using");
  EXPECT_TRUE(first.wait_for(at("run/metrics.csv")));
}

TEST_F(Runs, TwoRunsShareAColdCache) {
  Process one(at(""), quick_train + "--epochs 2 --out whole");
  Process two(at(""), quick_train + "--epochs 2 --out two");
  EXPECT_EQ(one.wait().code, 0);
  EXPECT_EQ(two.wait().code, 0);
  output(quick_train + "--epochs 2 --out warm");
  expect_like_whole("two");
  expect_like_whole("warm");
}

TEST_F(Runs, KilledAtRandomMomentsItResumesToTheSameBits) {
  // A checkpoint after every step makes most kills land inside a save.
  const std::string train =
      "train data --width 0.25 --batch 8 --device cpu --threads 2 --epochs 4 "
      "--set checkpoint_seconds=0 --set shift=2 --out ";
  const auto start = std::chrono::steady_clock::now();
  output(train + "whole");
  const auto span = std::chrono::steady_clock::now() - start;

  std::mt19937 random(1);
  for (const std::string name : {"first", "second"}) {
    std::string words = train + name;
    for (int kills = 0; kills < 8; ++kills) {
      Process process(at(""), std::exchange(words, "train --resume " + name));
      ASSERT_TRUE(process.wait_for(at(name + "/config.toml")));
      std::this_thread::sleep_for(span * (random() % 100) / 300);
      process.signal(SIGKILL);
      const Ended ended = process.wait();
      ASSERT_THAT(ended.code, testing::AnyOf(-SIGKILL, 0)) << ended.err;
    }
    output(words);
    expect_like_whole(name);
  }
}

TEST_F(Runs, AFullDiskLeavesThePreviousCheckpointWhole) {
  const std::string train = quick_train + "--epochs 30 --out ";
  output(train + "whole");
  // Saving after every step makes the run slow enough to be caught; the resume need not.
  Process process(at(""), train + "run --set checkpoint_seconds=0");
  ASSERT_TRUE(process.wait_for(at("run/last.safetensors")));
  process.signal(SIGTERM);
  ASSERT_EQ(process.wait().code, 128 + SIGTERM);
  const std::string before = read_text(at("run/last.safetensors"));

  const Ended full =
      run("train --resume run", "ulimit -f " + std::to_string(before.size() * 3 / 4096));
  EXPECT_EQ(full.code, 1);
  EXPECT_THAT(full.err, HasSubstr("Cannot write run/last.safetensors"));
  EXPECT_TRUE(read_text(at("run/last.safetensors")) == before);
  EXPECT_EQ(run("train --resume run", "sed -i /checkpoint_seconds/d run/config.toml").code, 0);
  expect_like_whole("run");
}

TEST_F(Runs, DivergenceIsAFailureWithARemedy) {
  const Ended ended = run(quick_train + "--lr 1e9 --out run");
  EXPECT_EQ(ended.code, 1);
  EXPECT_THAT(ended.err, testing::ContainsRegex("NaN or infinite at step [0-9]+.*--lr 1e\\+08"));
}

TEST_F(Runs, ABatchTooLargeForMemoryIsSplit) {
  const Ended ended =
      run("inspect vgg19 --width 0.25 --plan --batch 4096 --device cpu", "ulimit -v 4000000");
  EXPECT_EQ(ended.code, 0) << ended.err;
  EXPECT_THAT(ended.out, testing::ContainsRegex("Batch 4096, [0-9]{1,3} at a time"));
}

TEST_F(Runs, ATerminalGetsABarWithTheRateAndTheTimeLeft) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  const Process process(at(""), endless_train + "2>" + ptsname(terminal), "export TERM=xterm");
  std::string shown;
  for (char letter = 0; !shown.ends_with(" left") && read(terminal, &letter, 1) == 1;)
    shown += letter;
  close(terminal);
  EXPECT_THAT(shown.substr(shown.rfind('\r')),
              testing::ContainsRegex("Training (░)+ 0%, [0-9]+/s, .* left"));
}

}  // namespace
}  // namespace rectifier::test
