#include "evaluate/ensemble.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <numeric>

#include "backend/cpu/cpu.h"
#include "evaluate/views.h"
#include "model/initialisation.h"
#include "model/network.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"

namespace rectifier::evaluate {
namespace {

using Names = std::vector<std::string>;
using test::refusal;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(ClassPositions, MatchByNameAndNameWhatIsMissing) {
  const auto positions = [](const Names& wanted, const Names& own) {
    return class_positions(wanted, own, "first", "second");
  };
  EXPECT_THAT(positions({"a", "b", "c"}, {"c", "a", "b"}), ElementsAre(1, 2, 0));
  EXPECT_THAT(positions({"crane", "b", "crane"}, {"crane", "crane", "b"}), ElementsAre(0, 2, 1));
  EXPECT_THAT(refusal([&] { positions({"a", "b"}, {"a", "c"}); }),
              HasSubstr("second lacks the class 'b' of first"));
  EXPECT_THAT(refusal([&] { positions({"a", "b"}, {"a", "b", "c"}); }),
              HasSubstr("first lacks the class 'c' of second"));
}

class Protocols : public testing::Test {
 protected:
  Protocols() {
    model.graph = model::load_network("prelu-tiny", {.width = 0.25, .classes = 3}).graph;
    model.classes = {"a", "b", "c"};
    model.preprocessing = {32, 32, model::Fit::crop, {.scale = {0.01F, 0.01F, 0.01F}}};
    model.weights = model::initial_values(model.graph, 1, pool);
  }

  data::Dataset pictures(const std::string& name, const std::vector<data::Size>& sizes) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      test::write_text(folder / name / (std::to_string(1000 + i) + ".ppm"),
                       test::toy_image(0, random, sizes[i].height, sizes[i].width));
    }
    return data::list_images({folder / name}, pool);
  }

  struct Run {
    std::vector<uint32_t> items;
    std::vector<float> probabilities;
    std::vector<float> features;
    int plans = 0;
  };

  Run run(const data::Dataset& dataset, const Protocol& protocol, bool features = false) {
    Ensemble ensemble(std::array{&std::as_const(model)}, model.classes, protocol, features);
    Run result;
    ensemble.run(dataset, *backend, pool, [&](const Results& batch) {
      std::ranges::copy(batch.items, std::back_inserter(result.items));
      std::ranges::copy(batch.probabilities, std::back_inserter(result.probabilities));
      std::ranges::copy(batch.features, std::back_inserter(result.features));
    });
    result.plans = ensemble.plans_made();
    return result;
  }

  ThreadPool pool{2};
  std::unique_ptr<backend::Backend> backend =
      backend::cpu::make_backend(backend::Precision::fp32, pool);
  test::TemporaryFolder folder;
  std::mt19937 random{1};
  model::Model model;
};

int64_t peak_kilobytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST_F(Protocols, HundredsOfSizesShareAFewPlansAndTheirMemory) {
  std::vector<data::Size> sizes;
  for (int side = 64; side < 214; ++side) sizes.insert(sizes.end(), {{64, side}, {side, 64}});
  const data::Dataset once = pictures("sizes", sizes);
  const Protocol protocol{Views::dense, {64}};
  const Run first = run(once, protocol);
  EXPECT_EQ(first.items.size(), 300);
  EXPECT_LE(first.plans, 30);

  const int64_t before = peak_kilobytes();
  const Run longer = run(data::list_images(std::vector(3, folder / "sizes"), pool), protocol);
  EXPECT_EQ(longer.plans, first.plans);
  EXPECT_LT(peak_kilobytes() - before, 16 << 10);
}

TEST(Rounds, DealEachItemOnceAndInOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    const int items = up_to(60);
    const int longest = up_to(9);
    const int count = up_to(12);
    int64_t next = 0;
    for (int64_t turn = 0; turn < Rounds(items, longest, {0, count}).count() * count; ++turn) {
      const Rounds own(items, longest, {static_cast<int>(turn % count), count});
      ASSERT_LE(own.longest_run(), std::min(longest, (items + count - 1) / count));
      for (int64_t i = 0; i < own.longest_run(); ++i)
        ASSERT_EQ(own.item(turn / count * own.longest_run() + i), next++);
    }
    ASSERT_GE(next, items);
  }
}

TEST_F(Protocols, PlansKeptFromASmallerRunGiveTheSameResults) {
  const data::Dataset few = pictures("few", {{40, 50}});
  const data::Dataset more = pictures("more", std::vector(5, data::Size{45, 41}));
  Ensemble ensemble(std::array{&std::as_const(model)}, model.classes, {Views::ten}, false);
  for (const data::Dataset* dataset : {&few, &more, &few}) {
    std::vector<float> kept;
    ensemble.run(*dataset, *backend, pool, [&](const Results& batch) {
      std::ranges::copy(batch.probabilities, std::back_inserter(kept));
    });
    EXPECT_THAT(kept, testing::Pointwise(testing::FloatNear(1e-5),
                                         run(*dataset, {Views::ten}).probabilities));
  }
}

TEST_F(Protocols, OfASliverOnlyFourFramesAreKept) {
  const data::Dataset dataset = pictures("slivers", {{30, 4000}, {4000, 1}, {40, 60}});
  PictureReader reader(dataset, resizes_for(model, {Views::dense, {256}}), {3, 3, {}}, pool);
  const PictureBatch batch = reader.next();
  EXPECT_EQ(batch.pictures[0][0].image.size, (data::Size{256, 1024}));
  EXPECT_EQ(batch.pictures[1][0].image.size, (data::Size{1024, 256}));
  EXPECT_EQ(batch.pictures[2][0].image.size, (data::Size{256, 384}));
}

TEST_F(Protocols, AnImagesResultDoesNotDependOnItsBatch) {
  std::vector<data::Size> sizes(70);
  for (data::Size& size : sizes)
    size = {1 + static_cast<int>(random() % 60), 1 + static_cast<int>(random() % 60)};
  const data::Dataset all = pictures("all", sizes);
  // A whole batch of files that cannot be read.
  std::vector paths(130, folder / "missing.png");
  paths.emplace_back(all.path_of(66));
  const data::Dataset one = data::list_images(paths, pool);
  for (const Views views : {Views::centre, Views::ten, Views::map, Views::dense}) {
    const Run alone = run(one, {views, {28, 40}});
    EXPECT_THAT(alone.items, ElementsAre(130));
    EXPECT_NEAR(std::reduce(alone.probabilities.begin(), alone.probabilities.end()), 1, 1e-5);
    const Run together = run(all, {views, {28, 40}});
    EXPECT_THAT(alone.probabilities,
                testing::Pointwise(testing::FloatNear(1e-5),
                                   std::span(together.probabilities).subspan(66 * 3, 3)));
  }
}

TEST_F(Protocols, FeaturesAreTheCentreViewsUnderAnyProtocol) {
  const data::Dataset dataset = pictures("few", {{40, 50}, {33, 70}});
  const Run dense = run(dataset, {Views::dense, {48}}, true);
  EXPECT_EQ(dense.features.size(), 2 * model.graph.features());
  EXPECT_EQ(dense.features, run(dataset, {}, true).features);
  EXPECT_EQ(dense.probabilities, run(dataset, {Views::dense, {48}}).probabilities);
}

TEST_F(Protocols, AScaleMustLeaveRoomForTheInput) {
  model.preprocessing.frame_height = 64;
  EXPECT_EQ(resizes_for(model, {Views::ten, {28}})[0].frame, (data::Size{56, 28}));
  for (const int scale : {-1, 0, 27, 2049}) {
    EXPECT_THAT(refusal([&] { resizes_for(model, {Views::dense, {32, scale}}); }),
                HasSubstr("from 28 to 2048"));
  }
}

}  // namespace
}  // namespace rectifier::evaluate
