#include "plan/arena.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "plan/builder.h"

namespace rectifier::plan {
namespace {

using backend::TensorId;

TEST(Arena, TensorsThatAreAliveTogetherNeverShareMemory) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    RandomStream random(seed, Purpose::synthetic, 0);
    ProgramBuilder builder;
    const TensorId table = builder.persistent("table", ElementType::i32, 1);
    std::vector<StepExtent> steps;
    std::vector<size_t> dies{0};  // by tensor; tensor t is born in step t - 1
    for (size_t step = 0; step < 40; ++step) {
      const auto source = static_cast<TensorId>(random.below(step + 1));
      const TensorId output = builder.temporary("", ElementType::u8, 1 + random.below(5000));
      builder.emit("", backend::Gather{source, table, output});
      steps.push_back({.first = step, .overlaps = random.below(10) == 0});
      const size_t end = steps.back().overlaps ? 40 : step;
      dies[source] = std::max(dies[source], end);
      dies.push_back(end);
    }
    const ArenaLayout layout = lay_out(builder.program, steps, true);
    const auto end = [&](TensorId t) { return layout.tensors[t] + builder.program.elements(t, 1); };
    for (TensorId later = 1; later <= 40; ++later) {
      if (layout.tensors[later] < 0) continue;
      EXPECT_LE(end(later), static_cast<int64_t>(layout.bytes));
      for (TensorId earlier = 1; earlier < later; ++earlier) {
        if (layout.tensors[earlier] < 0 || dies[earlier] + 1 < static_cast<size_t>(later)) continue;
        EXPECT_TRUE(end(earlier) <= layout.tensors[later] || end(later) <= layout.tensors[earlier]);
      }
    }
  }
}

TEST(Arena, AChainNeedsTwoBuffersAndAFusedKernelsOwnTensorNone) {
  ProgramBuilder builder;
  TensorId last = builder.persistent("start", ElementType::u8, 1024);
  for (int link = 0; link < 6; ++link) {
    const TensorId next = builder.temporary("", ElementType::u8, 1024);
    builder.emit("", backend::Gather{last, 0, next});
    last = next;
  }
  const ArenaLayout layout = lay_out(builder.program, {{0}, {1}, {2, 2}, {4}, {5}}, true);
  EXPECT_EQ(layout.bytes, 2048);
  EXPECT_EQ(layout.tensors[3], ArenaLayout::nowhere);
}

}  // namespace
}  // namespace rectifier::plan
