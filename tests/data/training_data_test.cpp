#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <future>
#include <set>

#include "base/random.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using model::Fit;
using testing::EndsWith;
using testing::Field;
using testing::FloatNear;
using testing::Pointwise;

std::map<std::string, Split> sides_of(const TrainingData& data) {
  std::map<std::string, Split> sides;
  for (const Item& item : data.dataset().items) sides[item.name] = item.split;
  return sides;
}

std::vector<Sample> samples_of(Loader loader) {
  std::vector<Sample> samples;
  while (const Batch* batch = loader.next()) {
    samples.insert(samples.end(), batch->samples.begin(), batch->samples.end());
  }
  return samples;
}

/// All that a back end would make of each sample, as text.
Names transcript(Loader loader, Size input) {
  Names lines;
  while (const Batch* batch = loader.next()) {
    for (const Sample& sample : batch->samples) {
      const std::vector<uint8_t> pixels = shown(sample, input).pixels;
      lines.push_back(fmt::format("{} {} {} {} {} {} ", sample.label, sample.draw, sample.flip,
                                  sample.colour[0], sample.mean_left, sample.mean_top) +
                      std::string(pixels.begin(), pixels.end()));
    }
  }
  return lines;
}

using Splits = Workspace;

TEST_F(Splits, HoldOutATenthAndAddingImagesMovesNoOldOne) {
  fill("a", 300);
  fill("b", 300);
  const auto before = sides_of(prepare());
  EXPECT_NEAR(prepare().validation_images(), 60, 22);  // three standard deviations
  fill("a", 100);
  fill("c", 100);
  options.view = {{4, 4}, {4, 4}};
  EXPECT_THAT(sides_of(prepare()), testing::IsSupersetOf(before));
}

TEST_F(Splits, GiveEveryClassBothSidesWhereItHasTwoImages) {
  for (int label = 1; label <= 40; ++label)
    fill(fmt::format("{:02}", label), label == 40 ? 100 : 1 + label % 4);
  const TrainingData data = prepare();
  for (const ClassCount& count : data.findings().counts) {
    EXPECT_GE(count.train, 1);
    EXPECT_EQ(count.validation > 0, count.train + count.validation > 1);
  }
  EXPECT_GE(data.findings().counts.back().validation, 5);
  EXPECT_EQ(data.findings().imbalance, data.findings().counts.back().train);
}

TEST_F(Splits, KeepCopiesOnOneSide) {
  for (int i = 0; i < 100; ++i) {
    write(fmt::format("{}/{}.png", i % 2, i), png(i));
    write(fmt::format("{}/{}_copy.png", i % 2, i), png(i));
    write(fmt::format("{}/{}_saved_again.png", i % 2, i), png(i) + "other bytes");
  }
  const TrainingData data = prepare();
  EXPECT_GT(data.validation_images(), 0);
  for (const auto sides = sides_of(data); const auto& [name, side] : sides) {
    EXPECT_EQ(side, sides.at(name.substr(0, name.find_first_of("_.")) + ".png")) << name;
  }
  EXPECT_THAT(data.findings().duplicates, IsEmpty());
}

TEST_F(Splits, KeepGroupsOnOneSide) {
  for (int i = 0; i < 240; ++i)
    pictures({fmt::format("{}/patient{}_{}.png", i % 7 % 2, i % 30, i)});
  for (const char* pattern : {"patient[0-9]+", "([0-9]+)_[0-9]+"}) {
    options.split.group = pattern;
    std::map<std::string, std::set<Split>> sides;
    for (const auto& [name, side] : sides_of(prepare()))
      sides[name.substr(2, name.find('_') - 2)].insert(side);
    EXPECT_THAT(sides, testing::Each(testing::Pair(testing::_, testing::SizeIs(1))));
    EXPECT_GT(prepare().validation_images(), 0);
  }
  options.split.group = "video";
  EXPECT_THAT(refusal_of(), HasSubstr("matches no image"));
  options.split.group = "*_";
  EXPECT_THAT(refusal_of(), HasSubstr("not a regular expression"));
  pictures({"given/train/a/1.png", "given/train/b/1.png", "given/val/a/1.png"});
  EXPECT_THAT(refusal_of("given"), HasSubstr("would do nothing"));
}

TEST_F(Splits, AreSavedAndUsedAgainWithAnyNames) {
  for (const char* name :
       {"=SUM(A1)", "a, \"b\"", "猫", "<b>", " -1", "'=x", "line\nbreak", "\xFF"})
    fill(name, 6);
  options.split.validation_share = 0.5;
  const TrainingData first = prepare();
  first.save_split(scratch / "split.csv");
  EXPECT_THAT(contents_of(scratch / "split.csv"),
              AllOf(HasSubstr("\n'=SUM(A1)/1000.png,'=SUM(A1),"), Not(HasSubstr("\n="))));
  options.split = {.file = scratch / "split.csv"};
  EXPECT_EQ(sides_of(prepare()), sides_of(first));

  const auto held_out = std::ranges::find(first.dataset().items, Split::validation, &Item::split);
  fs::copy(root / held_out->name, root / "猫/copy.png");
  pictures({"猫/new.png"});
  EXPECT_EQ(sides_of(prepare())["猫/copy.png"], Split::validation);
  EXPECT_EQ(sides_of(prepare())["猫/new.png"], Split::train);

  options.split.file = write(".other.csv", "path,split\nx.png,train\n");
  EXPECT_THAT(refusal_of(), HasSubstr("names none of the images"));
  options.split.file = write(".other.csv", "a,b\n");
  EXPECT_THAT(refusal_of(), HasSubstr("lacks the columns"));
}

TEST_F(Splits, OfARunChooseWhatEvaluationScores) {
  fill("set/a", 20);
  fill("set/b", 20);
  const TrainingData data = prepare("set");
  data.save_split(scratch / "split.csv");
  const auto scored = [&](const char* name) {
    return find_evaluation_set(root / name, {"a", "b"}, scratch / "split.csv", pool);
  };
  EXPECT_EQ(scored("set").items.size(), data.validation_images());
  EXPECT_THAT(scored("").notes, Contains(HasSubstr("the run's own validation images")));
  for (const Item& item : data.dataset().items) pictures({"set/" + item.name});
  EXPECT_EQ(scored("set").items.size(), 40);
  EXPECT_THAT(scored("set").notes, testing::Not(Contains(HasSubstr("flatters"))));
}

TEST_F(Splits, OfARunTellEvaluationOfTrainingImagesUnderOtherNames) {
  for (const char* folder : {"train/a", "train/b", "val/a", "val/b"}) fill(folder, 5);
  prepare().save_split(scratch / "split.csv");
  const auto notes = [&](const char* name) {
    return find_evaluation_set(root / name, {"a", "b"}, scratch / "split.csv", pool).notes;
  };
  EXPECT_THAT(notes("train"), Contains(HasSubstr("flatters")));
  EXPECT_THAT(notes("val"), testing::Not(Contains(HasSubstr("flatters"))));
}

TEST_F(Splits, TellAResumeWhatChanged) {
  fill("a", 10);
  fill("b", 10);
  write("a/broken.png", "");
  prepare().save_split(scratch / "split.csv");
  options.split = {.file = scratch / "split.csv", .resuming = true};
  write("a/1000.png", png(1000));
  fs::remove(root / "a/broken.png");
  EXPECT_EQ(refusal_of(), "not refused");
  write("a/1000.png", png(1));
  fs::remove(root / "a/1001.png");
  pictures({"b/x.png", "b/y.png"});
  EXPECT_THAT(refusal_of(), HasSubstr("2 images added (such as b/x.png), 1 image removed "
                                      "(a/1001.png), 1 image changed (a/1000.png)"));

  write("list.csv", "a/1000.png,a\na/1002.png,a\nb/x.png,b\n");
  options.split = {};
  prepare("list.csv").save_split(scratch / "split.csv");
  write("list.csv", "a/1000.png,a\na/1002.png,b\nb/x.png,b\n");
  options.split = {.file = scratch / "split.csv", .resuming = true};
  EXPECT_THAT(refusal_of("list.csv"), HasSubstr("1 image relabelled (a/1002.png)"));
}

using Checks = Workspace;

TEST_F(Checks, ReportAPictureInTwoSplitsOrUnderTwoLabels) {
  write({{"train/a/1.png", png(1)},
         {"val/a/1.png", png(1)},
         {"train/a/2.png", png(2)},
         {"train/b/2.png", png(2)},
         {"train/b/3.bmp", contents_of(fixture("exact/rgb.bmp"))},
         {"test/b/3.png", contents_of(fixture("exact.png"))}});
  options.check_only = true;
  const Findings findings = prepare().findings();
  ASSERT_EQ(findings.duplicates.size(), 3);
  EXPECT_THAT(findings.duplicates[0].paths,
              ElementsAre(EndsWith("train/a/1.png"), EndsWith("val/a/1.png")));
  EXPECT_TRUE(findings.duplicates[0].across_splits && !findings.duplicates[0].across_labels);
  EXPECT_TRUE(findings.duplicates[1].across_labels && !findings.duplicates[1].across_splits);
  EXPECT_THAT(findings.notes, Contains(HasSubstr("2 duplicate pictures in more than one split")));
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Checks, SkipUpToATenthOfTheImages) {
  fill("a", 9);
  fill("b", 9);
  write({{"a/empty.png", ""}, {"b/cut.png", png(1).substr(0, 150)}});
  for (int run = 0; run < 2; ++run) {
    const TrainingData data = prepare();
    EXPECT_THAT(data.findings().skipped,
                ElementsAre(Field(&Skipped::reason, "is empty"),
                            Field(&Skipped::reason, "is damaged or cut short")));
    EXPECT_EQ(data.training_images() + data.validation_images(), 18);
  }
  options.strict = true;
  EXPECT_THAT(refusal_of(), AllOf(HasSubstr("a/empty.png is empty"), HasSubstr("--strict")));
  options.strict = false;
  write("a/text.png", "text");
  EXPECT_THAT(refusal_of(), HasSubstr("3 of 21 images"));
  options.check_only = true;
  EXPECT_THAT(prepare().findings().obstacle, HasSubstr("over a tenth"));
}

TEST_F(Checks, StopWhereAWholeClassWouldGo) {
  fill("a", 30);
  write("b/1.psd", "8BPS");
  EXPECT_THAT(refusal_of(), HasSubstr("class 'b'"));
  for (const auto& entry : fs::directory_iterator(root / "a")) fs::resize_file(entry, 0);
  options.check_only = true;
  EXPECT_THAT(prepare().findings().obstacle, HasSubstr("class 'a'"));
}

TEST_F(Checks, RefuseSettingsThatContradictEachOther) {
  pictures({"a/1.png", "b/1.png"});
  options.augmentation = {.min_side = 5, .max_side = 12};
  EXPECT_THAT(refusal_of(), HasSubstr("6 x 6 does not fit"));
  options.augmentation = {.min_side = 12, .max_side = 8};
  EXPECT_THAT(refusal_of(), HasSubstr("smaller number first"));
}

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

using Sums = Workspace;

std::string plain(Size size, std::array<uint8_t, 3> colour) {
  Image image{size, std::vector<uint8_t>(size.bytes())};
  for (size_t i = 0; i < size.bytes(); ++i) image.pixels[i] = colour[i % 3];
  return encode_png(image);
}

TEST_F(Sums, FindTheComponentsOfKnownColours) {
  // 100 + or - (60, 80, 0), + or - (0, 0, 30)
  write({{"train/a/1.png", plain({8, 8}, {160, 180, 130})},
         {"train/a/2.png", plain({8, 8}, {160, 180, 70})},
         {"train/b/1.png", plain({8, 8}, {40, 20, 130})},
         {"train/b/2.png", plain({8, 8}, {40, 20, 70})},
         {"val/b/1.png", png(1)}});
  const Statistics statistics = prepare().statistics();
  EXPECT_THAT(statistics.mean, ElementsAre(100, 100, 100));
  EXPECT_THAT(statistics.deviation, ElementsAre(60, 80, 30));
  EXPECT_THAT(statistics.component_deviations, Pointwise(FloatNear(1e-3F), {100, 30, 0}));
  EXPECT_THAT(statistics.components[0], Pointwise(FloatNear(1e-6F), {0.6, 0.8, 0.0}));
}

TEST_F(Sums, EqualThoseOfPlainLoopsOverTheTrainingImages) {
  const Size size{9, 45};
  fill("a", 20, size);
  fill("b", 20, size);
  options.view = {size, size};
  const TrainingData data = prepare();
  std::vector<double> mean_image(size.bytes());
  std::vector<uint8_t> values;
  for (size_t item = 0; item < 40; ++item) {
    if (data.dataset().items[item].split != Split::train) continue;
    for (const uint8_t value : data.dataset().image(item).pixels) {
      mean_image[values.size() % size.bytes()] +=
          value / static_cast<double>(data.training_images());
      values.push_back(value);
    }
  }
  const Statistics& statistics = data.statistics();
  EXPECT_THAT(statistics.mean_image, Pointwise(FloatNear(1e-3F), mean_image));
  for (size_t rank = 0; rank < 3; ++rank) {
    double squares = 0;
    for (size_t i = 0; i < values.size(); i += 3) {
      double along = 0;
      for (size_t c = 0; c < 3; ++c) {
        along += static_cast<double>(values[i + c] - statistics.mean[c]) *
                 statistics.components[rank][c];
      }
      squares += along * along;
    }
    EXPECT_NEAR(statistics.component_deviations[rank], std::sqrt(3 * squares / values.size()),
                1e-3);
  }
}

TEST_F(Sums, LeavePaddingOut) {
  write({{"a/1.png", plain({4, 8}, {10, 10, 10})}, {"b/1.png", plain({2, 1}, {30, 30, 30})}});
  options.view = {{200, 200}, {200, 200}, Fit::pad};
  const std::vector<float> mean = prepare().statistics().mean_image;
  const auto at = [&](size_t y, size_t x) { return mean[(y * 200 + x) * 3]; };
  EXPECT_THAT((std::array{at(100, 49), at(49, 100), at(50, 50), at(0, 0)}),
              ElementsAre(10, 30, 20, 20));
}

using Batches = Workspace;

TEST_F(Batches, HoldEveryImageOnceAndResumeExactly) {
  fill("a", 25);
  fill("b", 25);
  options.augmentation.colour_noise = 0.1F;
  const TrainingData data = prepare();
  std::set<int64_t> keys;
  for (const Sample& sample : samples_of(data.training_batches({.batch_size = 8}))) {
    EXPECT_EQ(sample.label, data.dataset().items.at(sample.key).label);
    EXPECT_EQ(data.dataset().items[sample.key].split, Split::train);
    EXPECT_TRUE(keys.insert(sample.key).second);
  }
  EXPECT_EQ(keys.size(), data.training_images());

  const auto run = [&](const Epoch& epoch) {
    return transcript(data.training_batches(epoch), {6, 6});
  };
  const Names whole = run({.seed = 5, .number = 2, .batch_size = 8});
  EXPECT_EQ(run({.seed = 5, .number = 2, .batch_size = 8, .first_batch = 3}),
            Names(whole.begin() + 24, whole.end()));
  EXPECT_EQ(run({.seed = 5, .number = 2, .batch_size = 1000}), whole);
  EXPECT_NE(run({.seed = 5, .number = 3}), whole);
  EXPECT_NE(run({.seed = 6, .number = 2}), whole);
  EXPECT_THAT(run({.first_batch = 1}), IsEmpty());
}

TEST_F(Batches, CanBeBalanced) {
  fill("train/a", 101);
  pictures({"train/b/1.png", "val/a/1.png"});
  const auto samples = samples_of(prepare().training_batches({.balanced = true}));
  EXPECT_EQ(std::ranges::count(samples, 0, &Sample::label), 51);
  EXPECT_EQ(std::ranges::count(samples, 1, &Sample::label), 51);
}

/// Many draws of two pictures of 40 x 80.
class Draws : public Workspace {
 protected:
  std::vector<Sample> draw(const Augmentation& augmentation, Size input = {16, 16}) {
    write({{"a/1.png", png(1, {40, 80})}, {"b/1.png", png(2, {40, 80})}});
    options = {{input, {20, 20}}, augmentation};
    const TrainingData data = prepare();
    statistics = data.statistics();
    std::vector<Sample> samples;
    for (int epoch = 0; epoch < 1000; ++epoch) {
      std::ranges::copy(samples_of(data.training_batches({.number = epoch})),
                        std::back_inserter(samples));
    }
    return samples;
  }

  template <class Measure>
  static std::set<float> values(const std::vector<Sample>& samples, Measure measure) {
    std::set<float> seen;
    for (const Sample& sample : samples) seen.insert(std::invoke(measure, sample));
    return seen;
  }

  Statistics statistics;
};

TEST_F(Draws, OfAlexNetArePlainCropsOfTheCentreSquare) {
  const auto samples = draw({.colour_noise = 0.1F});
  EXPECT_THAT(values(samples, &Sample::left), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(values(samples, &Sample::top), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_NEAR(std::ranges::count(samples, true, &Sample::flip), 1000, 70);
  double red = 0;
  for (const Sample& sample : samples) {
    ASSERT_TRUE(sample.width == 20 && sample.step_x == 1 && sample.step_y == 1);
    ASSERT_TRUE(sample.mean_left == sample.left && sample.mean_top == sample.top);
    red += std::pow(sample.colour[0], 2) / 2000;
  }
  // The noise has the colours' own covariance, times 0.1 squared.
  EXPECT_NEAR(std::sqrt(red) / statistics.deviation[0], 0.1, 0.005);
}

TEST_F(Draws, OfHeCoverTheWholePictureAtEveryScale) {
  const auto samples = draw({.min_side = 20, .max_side = 24});
  EXPECT_THAT(values(samples, [](const Sample& s) { return std::round(24 / s.step_y); }),
              ElementsAre(20, 21, 22, 23, 24));
  EXPECT_THAT(values(samples, &Sample::width), ElementsAre(48));
  EXPECT_EQ(*values(samples, &Sample::left).begin(), 0);
  EXPECT_NEAR(*values(samples, [](const Sample& s) { return s.left + 16 * s.step_x; }).rbegin(), 48,
              1e-4);
  EXPECT_THAT(values(samples, &Sample::mean_left), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(values(draw({.min_side = 20, .max_side = 20}), &Sample::step_x), ElementsAre(1));
}

TEST_F(Draws, OfSmallImagesShiftIntoPadding) {
  const auto samples = draw({.shift = 2, .flip = false}, {20, 20});
  EXPECT_THAT(values(samples, &Sample::left), ElementsAre(-2, -1, 0, 1, 2));
  EXPECT_THAT(values(samples, &Sample::mean_left), ElementsAre(0));
  EXPECT_THAT(values(samples, &Sample::flip), ElementsAre(0));
  EXPECT_THAT(values(draw({.crop = false}), &Sample::top), ElementsAre(2));
}

TEST_F(Batches, ShowTheSameCentreInValidationEvaluationAndPreview) {
  RandomStream random(1, Purpose::synthetic, 0);
  const auto size = [&](int least, int spread) {
    return Size{least + static_cast<int>(random.below(spread)),
                least + static_cast<int>(random.below(spread))};
  };
  pictures({"train/a/1.png", "train/b/1.png"});
  for (int i = 0; i < 8; ++i) fill("val/a", 1, size(1, 1 << (i + 2)));
  const Dataset scored = find_evaluation_set(root, {"a", "b"}, "", pool);
  for (int trial = 0; trial < 18; ++trial) {
    const View view{size(100, 20), size(120, 40), static_cast<Fit>(trial % 3)};
    const int side = std::min(view.frame.height, view.frame.width);
    options = {view,
               trial % 2 == 0 ? Augmentation{} : Augmentation{.min_side = side, .max_side = 200}};
    const TrainingData data = prepare();
    const std::vector<Sample> samples = samples_of(data.validation_batches(3));
    for (size_t i = 0; i < scored.items.size(); ++i) {
      EXPECT_TRUE(shown(samples.at(i), view.input).pixels ==
                  centre_view(scored.path_of(i), view).pixels);
      EXPECT_LT(samples[i].key, data.cached_keys());
    }
    for (const Sample& sample : samples_of(data.training_batches({}))) {
      EXPECT_EQ(std::ranges::count(samples, sample.key, &Sample::key), 0);
      EXPECT_LE(sample.mean_left + view.input.width, view.frame.width);
      EXPECT_LE(sample.mean_top + view.input.height, view.frame.height);
    }
  }
}

}  // namespace
}  // namespace rectifier::data
