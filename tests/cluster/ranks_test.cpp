#include "cluster/ranks.h"

#include <gmock/gmock.h>

#include <atomic>

#include "base/error.h"
#include "support/thread_ranks.h"

namespace rectifier::cluster {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Range, IsCutEvenlyAtWholeUnits) {
  EXPECT_THAT(cut_evenly(10, 3), ElementsAre(Range{0, 4}, Range{4, 7}, Range{7, 10}));
  EXPECT_THAT(cut_evenly(70, 2, 32), ElementsAre(Range{0, 64}, Range{64, 70}));
  EXPECT_THAT(cut_evenly(1, 2), ElementsAre(Range{0, 1}, Range{1, 1}));
}

TEST(Ranks, PassBytesOfAnyLength) {
  test::on_ranks(3, [](const Ranks& ranks) {
    const std::string mine(ranks.index(), 'x');
    EXPECT_THAT(ranks.all_gather(mine), ElementsAre("", "x", "xx"));
    EXPECT_EQ(ranks.gather(mine).size(), ranks.first() ? 3 : 0);
    EXPECT_EQ(ranks.broadcast("from " + std::to_string(ranks.index())), "from 0");
    EXPECT_THAT(ranks.join<int>(std::vector<int>(ranks.index(), ranks.index())),
                ElementsAre(1, 2, 2));
    EXPECT_EQ(ranks.any(ranks.index() == 2 ? 4 : 1), 5);
    EXPECT_EQ(ranks.local_index(), ranks.index());
  });
}

TEST(Ranks, AreRefusedWithTheFirstLineThatDiffers) {
  const auto errors = test::errors_on_ranks(3, [](const Ranks& ranks) {
    ranks.require_same("settings", "a = 1\nb = 2\n");
    ranks.require_same("settings", ranks.index() == 2 ? "a = 1\nb = 25\nc" : "a = 1\nb = 2\nd");
  });
  EXPECT_THAT(errors, Each("The ranks' settings differ: rank 2 has 'b = 25' where rank 0 has "
                           "'b = 2'; give every rank the same settings."));
}

TEST(Ranks, AllEndWithOneRanksError) {
  const auto errors = test::errors_on_ranks(3, [](const Ranks& ranks) {
    if (ranks.index() == 1) fail("The disk is full.");
    ranks.barrier();
  });
  EXPECT_THAT(errors, Each("The disk is full."));
}

TEST(Ranks, LetAMachinesFirstGoFirst) {
  std::atomic<bool> cached = false;
  test::on_ranks(3, [&](const Ranks& ranks) {
    ranks.in_turn([&] { EXPECT_NE(cached.exchange(true), ranks.first()); });
  });
}

}  // namespace
}  // namespace rectifier::cluster
