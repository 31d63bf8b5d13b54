#include <gmock/gmock.h>

#include <bit>
#include <numeric>

#include "search/nearest.h"
#include "search/samples.h"

namespace rectifier::search {
namespace {

using backend::cpu::Isa;

class EachIsa : public testing::TestWithParam<int> {
 protected:
  const Routines vectors = routines_for(static_cast<Isa>(GetParam()));
};

INSTANTIATE_TEST_SUITE_P(Search, EachIsa,
                         testing::Range(0, static_cast<int>(backend::cpu::best_isa()) + 1));

Keys sorted_by_hamming(std::span<const uint32_t> codes, std::span<const uint32_t> query) {
  Keys keys(codes.size() / query.size());
  std::iota(keys.begin(), keys.end(), 0);
  for (size_t i = 0; i < codes.size(); ++i) {
    keys[i / query.size()] += uint64_t(std::popcount(codes[i] ^ query[i % query.size()])) << 32;
  }
  std::ranges::sort(keys);
  return keys;
}

TEST_P(EachIsa, HammingScanEqualsASortWithAnyThreadsAndTies) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const int words = std::array{1, 2, 8, 3, 31, 32}[trial % 6];
    const int64_t count = std::array{1, 63, 64, 513, 1500}[trial % 5];
    const int64_t queries = trial == 7 ? 70 : 1 + random() % 3;
    const int64_t wanted = 1 + random() % (trial % 2 == 0 ? 12 : 2 * count);
    const uint32_t mask = trial % 4 == 0 ? 3 : UINT32_MAX;  // Few bits make many ties.
    std::vector<uint32_t> codes(count * words);
    std::vector<uint32_t> asked(queries * words);
    for (uint32_t& word : codes) word = random() & mask;
    for (uint32_t& word : asked) word = random() & mask;
    const std::vector<uint32_t> groups = group_codes(codes, words);
    ThreadPool pool(1 + static_cast<int>(random() % 3));
    const auto found = nearest_codes({groups, count, words}, asked, wanted, pool, vectors);
    ASSERT_EQ(std::ssize(found), queries);
    for (int64_t query = 0; query < queries; ++query) {
      Keys expected = sorted_by_hamming(codes, std::span(asked).subspan(query * words, words));
      expected.resize(std::min(wanted, count));
      EXPECT_EQ(found[query], expected) << "trial " << trial;
    }
  }
}

TEST_P(EachIsa, OppositeCodesDifferInAll1024Bits) {
  ThreadPool pool(1);
  const std::vector<uint32_t> groups = group_codes(std::vector<uint32_t>(32, UINT32_MAX), 32);
  EXPECT_EQ(nearest_codes({groups, 1, 32}, std::vector<uint32_t>(32), 5, pool, vectors)[0],
            Keys{uint64_t{1024} << 32});
}

TEST_P(EachIsa, ProductsOfSmallIntegersAreExact) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 20; ++trial) {
    const auto size = [&](int most) { return static_cast<int64_t>(1 + random() % most); };
    Matrix left{size(11), size(9)};
    Matrix right{left.columns, size(150)};
    for (float& value : left.values) value = static_cast<float>(size(9) - 5);
    for (float& value : right.values) value = static_cast<float>(size(9) - 5);
    std::vector<float> expected(left.rows * right.columns);
    std::vector<float> out(expected.size() + 1, 1e9);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      for (int64_t k = 0; k < left.columns; ++k) {
        expected[i] += left[i / right.columns][k] * right[k][i % right.columns];
      }
    }
    expected.push_back(1e9);
    vectors.multiply({left.values.data(), right.values.data(), out.data(), left.rows, left.columns,
                      right.columns});
    EXPECT_EQ(out, expected);
  }
}

TEST_P(EachIsa, DistancesAreRightAndDoNotDependOnOrderOrCompany) {
  for (const int width : {1, 7, 16, 100}) {
    const Matrix rows = test::noise(7, width, 3);
    const auto others = rows.view().pick(std::vector<uint32_t>{0, 1, 2, 3, 4, 5, 6});
    std::vector<float> together(7);
    vectors.squared_distances(others[0], others, width, together.data());
    for (int i = 0; i < 7; ++i) {
      float alone = -1;
      vectors.squared_distances(others[i], std::span(others).first(1), width, &alone);
      EXPECT_EQ(alone, together[i]);
      EXPECT_NEAR(alone, test::squared_distance(others[0], others[i], width), 1e-6 * alone);
    }
  }
}

TEST_P(EachIsa, SoftmaxHoldsFarFromZero) {
  std::vector<float> values(19, -500);
  values[18] += std::log(2.0F);
  vectors.softmax(values);
  EXPECT_NEAR(values[0], 0.05, 1e-5);
  EXPECT_NEAR(values[18], 0.1, 1e-5);
}

TEST(ExactSearch, EqualsPlainLoopsWithAnyThreads) {
  const Matrix rows = test::clusters(300, 21, 4, 4);
  for (const auto [threads, count, top] : {std::array{1, 40, 5}, {3, 1, 7}, {2, 2, 301}}) {
    ThreadPool pool(threads);
    const Matrix queries = test::clusters(count, 21, 4, 5);
    const std::vector<Keys> found = nearest_exactly(rows.view(), queries.view(), top, pool);
    for (int i = 0; i < count; ++i) {
      EXPECT_EQ(test::rows_of(found[i]), test::truly_nearest(rows.view(), queries.view()[i], top));
    }
  }
}

}  // namespace
}  // namespace rectifier::search
