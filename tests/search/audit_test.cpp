#include "search/audit.h"

#include <gmock/gmock.h>

#include <set>

#include "search/neighbourhoods.h"
#include "search/samples.h"
#include "search/sketch.h"

namespace rectifier::search {
namespace {

std::vector<Keys> graph_of(const Matrix& rows, int threads = 2) {
  ThreadPool pool(threads);
  return neighbour_graph(rows.view(), audit_neighbours, pool, [] {});
}

std::vector<int> cycle(int64_t count, int period) {
  std::vector<int> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<int>(i % period);
  return values;
}

/// Each row is its own sketch.
std::vector<NearPair> pairs_across_odd_and_even(const Matrix& rows) {
  return near_duplicates(graph_of(rows), rows, cycle(rows.rows, 2));
}

void plant_copy(Matrix& rows, int64_t from, int64_t to, float blur) {
  std::ranges::copy(rows[from], rows[to].begin());
  add_scaled(rows[to], blur, test::noise(1, rows.columns, to).values);
}

TEST(Neighbourhoods, HoldEachRowOnceEvenIfAllAreAlike) {
  ThreadPool pool(2);
  for (const Matrix& rows : {test::noise(1, 3, 1), test::noise(777, 3, 1), Matrix{1025, 2}}) {
    std::multiset<uint32_t> seen;
    for (const Neighbourhood& leaf : neighbourhoods(rows.view(), 16, 1, pool)) {
      EXPECT_LE(leaf.size(), 16U);
      EXPECT_GE(std::ssize(leaf), std::min<int64_t>(8, rows.rows));
      seen.insert(leaf.begin(), leaf.end());
    }
    EXPECT_THAT(seen, testing::ElementsAreArray(cycle(rows.rows, INT32_MAX)));
  }
}

TEST(NeighbourGraph, IsExactForFewRowsAndNearlySoForMany) {
  for (const auto [count, least_recall] : {std::pair{300, 1.0}, {6000, 0.95}}) {
    const Matrix rows = test::clusters(count, 16, 4, 2);
    const std::vector<Keys> graph = graph_of(rows);
    double found = 0;
    for (int row = 0; row < 40; ++row) {
      auto truth = test::truly_nearest(rows.view(), rows[row].data(), audit_neighbours + 1);
      truth.erase(truth.begin());
      found += test::share_found(truth, graph[row]);
    }
    EXPECT_GE(found / 40, least_recall);
    EXPECT_EQ(graph, graph_of(rows, 3));
  }
}

TEST(NearDuplicates, AreThePlantedCopiesThatCrossSides) {
  Matrix rows = test::clusters(5000, sketch_width, 5, 3);
  std::set<std::pair<uint32_t, uint32_t>> planted;
  for (uint32_t i = 0; i < 50; ++i) {
    plant_copy(rows, 2 * i, 1001 + 2 * i, 0.005F * static_cast<float>(i));
    planted.emplace(2 * i, 1001 + 2 * i);
    plant_copy(rows, 2000 + 2 * i, 3000 + 2 * i, 0.01F);  // on the same side
  }
  const std::vector<NearPair> pairs = pairs_across_odd_and_even(rows);
  std::set<std::pair<uint32_t, uint32_t>> found;
  for (const NearPair& pair : pairs) found.emplace(pair.first, pair.second);
  EXPECT_EQ(found, planted);
  ASSERT_EQ(pairs.size(), planted.size());
  EXPECT_THAT(pairs[0], testing::FieldsAre(0, 1001, 0, 0));
}

TEST(NearDuplicates, AreFoundAmongManyFramesOfOneScene) {
  Matrix rows = test::clusters(500, sketch_width, 5, 4);
  for (int frame = 1; frame < 60; ++frame) plant_copy(rows, 0, frame, 0.05F);
  const std::vector<NearPair> pairs = pairs_across_odd_and_even(rows);
  EXPECT_GE(pairs.size(), 30U);
  for (const NearPair& pair : pairs) EXPECT_LT(pair.second, 60U);
}

TEST(NearDuplicates, NeedMoreThanBlankSketches) {
  const Matrix rows = test::clusters(200, 32, 5, 8);
  EXPECT_THAT(near_duplicates(graph_of(rows), Matrix{200, sketch_width}, cycle(200, 2)),
              testing::IsEmpty());
}

TEST(OutvotedLabels, AreThePlantedOnesWithTheirTrueClass) {
  const Matrix rows = test::clusters(1000, 16, 5, 5);
  std::vector<int> labels = cycle(1000, 5);
  for (int row = 0; row < 1000; row += 67) labels[row] = (labels[row] + 1) % 5;
  const std::vector<Outvoted> found = outvoted_labels(graph_of(rows), labels);
  EXPECT_EQ(found.size(), 15U);
  for (const Outvoted& votes : found) {
    EXPECT_EQ(votes.row % 67, 0U);
    EXPECT_EQ(votes.suggested, votes.row % 5);
  }
}

TEST(OutvotedLabels, SpareSmallClassesAndThoseThatTheFeaturesCannotTellApart) {
  Matrix rows = test::clusters(400, 16, 2, 6);
  std::vector<int> labels = cycle(400, 2);
  labels[0] = 2;
  for (int row = 1; row < 6; ++row) {
    plant_copy(rows, 399, row, 0.1F);
    labels[row] = 3;
  }
  labels[399] = 3;
  for (int row = 20; row < 400; row += 40) labels[row] = 4;
  EXPECT_THAT(outvoted_labels(graph_of(rows), labels), testing::IsEmpty());
}

TEST(Audit, FindsNothingInOneOrTwoDifferentRows) {
  for (const int count : {1, 2}) {
    const Matrix rows = test::noise(count, sketch_width, 7);
    EXPECT_THAT(pairs_across_odd_and_even(rows), testing::IsEmpty());
    EXPECT_THAT(outvoted_labels(graph_of(rows), cycle(count, 2)), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace rectifier::search
