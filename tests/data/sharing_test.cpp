#include "data/sharing.h"

#include <gmock/gmock.h>

#include <set>

#include "data/order.h"

namespace rectifier::data {
namespace {

struct Dealing {
  Dataset dataset;
  std::vector<uint32_t> training;

  /// `held_out` of every 100 items are not trained on.
  Dealing(int items, uint32_t held_out) {
    dataset.items.resize(items);
    RandomStream random(1, Purpose::synthetic, 0);
    for (int item = 0; item < items; ++item) {
      if (random.below(100) >= held_out) training.push_back(item);
    }
  }

  /// The share of an epoch's images that fall to another rank than the one that has their lane.
  double strays(const Epoch& epoch, int ranks) const {
    const std::vector<uint32_t> order = epoch_order(dataset, training, epoch);
    EXPECT_TRUE(std::multiset(order.begin(), order.end()) ==
                std::multiset(training.begin(), training.end()));
    const std::vector<int> lanes = lanes_of(dataset.items.size(), epoch.batch_size);
    int64_t count = 0;
    for (const Range slots : cut_evenly(epoch.batch_size, ranks)) {
      for (int64_t position = 0; position < std::ssize(order); ++position) {
        count +=
            Share{epoch.batch_size, slots}.has(position) && !slots.contains(lanes[order[position]]);
      }
    }
    return static_cast<double>(count) / static_cast<double>(order.size());
  }
};

TEST(Lanes, GiveARankItsOwnImagesInEveryEpoch) {
  for (int number = 0; number < 5; ++number) {
    EXPECT_EQ(Dealing(3200, 0).strays({.number = number, .batch_size = 64}, 3), 0);
    EXPECT_LT(Dealing(3211, 10).strays({.number = number, .batch_size = 64}, 4), 0.02);
  }
  EXPECT_NEAR(Dealing(3200, 0).strays({.batch_size = 64, .in_lanes = false}, 4), 0.75, 0.03);
}

TEST(Lanes, StillMixTheImages) {
  const Dealing dealing(640, 0);
  const auto order = [&](int number) {
    return epoch_order(dealing.dataset, dealing.training, {.number = number, .batch_size = 64});
  };
  const std::vector<uint32_t> first = order(0);
  const std::vector<uint32_t> second = order(1);
  // A batch shares a tenth of its images with any batch of another epoch.
  const std::set<uint32_t> batch(first.begin(), first.begin() + 64);
  EXPECT_LT(std::ranges::count_if(std::span(second).first(64),
                                  [&](uint32_t item) { return batch.contains(item); }),
            16);
  // Folders sorted by class: each half of a batch has both halves of the data.
  for (size_t start = 0; start < first.size(); start += 32) {
    const auto early = std::ranges::count_if(std::span(first).subspan(start, 32),
                                             [](uint32_t item) { return item < 320; });
    EXPECT_THAT(early, testing::AllOf(testing::Gt(5), testing::Lt(27)));
  }
}

}  // namespace
}  // namespace rectifier::data
