#include "search/neighbourhoods.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/random.h"
#include "search/matrix.h"
#include "search/simd.h"

namespace rectifier::search {
namespace {

constexpr int trees = 12;
constexpr int64_t leaf_rows = 512;

/// Moves the half of `rows` that lies furthest along `direction` to the back.
void halve_along(const Features& features, std::span<const float> direction,
                 std::span<uint32_t> rows) {
  std::vector<std::pair<float, uint32_t>> places;
  places.reserve(rows.size());
  for (const uint32_t row : rows) {
    places.emplace_back(dot({features[row], direction.size()}, direction), row);
  }
  std::ranges::nth_element(places, places.begin() + std::ssize(places) / 2);
  std::ranges::transform(places, rows.begin(), [](const auto& place) { return place.second; });
}

/// From the mean of the front half of `rows` to that of the back half, at any length.
std::vector<float> between_halves(const Features& features, std::span<const uint32_t> rows) {
  std::vector<float> direction(features.width());
  for (size_t i = 0; i < rows.size(); ++i) {
    add_scaled(direction, i < rows.size() / 2 ? -1 : 1, {features[rows[i]], direction.size()});
  }
  return direction;
}

/// The line between two random rows is turned towards one along which the rows spread widely, which
/// parts fewer neighbours. Returns the second half.
Neighbourhood split_off(const Features& features, Neighbourhood& rows, RandomStream random) {
  constexpr size_t most_consulted = 32;
  Neighbourhood sample(std::min(most_consulted, rows.size() / 2 * 2));
  for (size_t i = 0; i < sample.size(); ++i) {
    std::swap(rows[i], rows[i + random.below(rows.size() - i)]);
    sample[i] = rows[i];
  }
  halve_along(features, between_halves(features, std::span(sample).first(2)), sample);
  halve_along(features, between_halves(features, sample), rows);
  Neighbourhood second(rows.begin() + std::ssize(rows) / 2, rows.end());
  rows = {rows.begin(), rows.begin() + std::ssize(rows) / 2};
  return second;
}

/// Matrix products find the candidates. Their distances are then taken directly, which is exact
/// for near-duplicates, and gives a pair the same key in every tree.
void link_within(const Features& features, const Neighbourhood& rows, size_t count,
                 std::vector<Keys>& graph, ThreadPool& pool) {
  const std::vector<const float*> members = features.pick(rows);
  const Matrix rough = squared_distances(Features(members, features.width()), pool);
  pool.parallel_for(std::ssize(rows), [&](int64_t own, int) {
    Keys& known = graph[rows[own]];
    const uint64_t bound = known.size() == count ? known.back() : UINT64_MAX;
    Best best(count);
    for (int64_t other = 0; other < std::ssize(rows); ++other) {
      const uint64_t key = key_of(rough[own][other], rows[other]);
      if (key < bound && other != own) best.offer(key);
    }
    for (const uint64_t key : best.take()) {
      if (std::ranges::find(known, row_of(key), row_of) != known.end()) continue;
      const float* other = features[row_of(key)];
      float distance = 0;
      routines().squared_distances(members[own], {&other, 1}, features.width(), &distance);
      known.push_back(key_of(distance, row_of(key)));
    }
    std::ranges::sort(known);
    known.resize(std::min(known.size(), count));
  });
}

}  // namespace

std::vector<Neighbourhood> neighbourhoods(const Features& features, int64_t largest, uint64_t draw,
                                          ThreadPool& pool) {
  std::vector<Neighbourhood> level{Neighbourhood(features.count())};
  std::iota(level[0].begin(), level[0].end(), 0);
  // The second half is never the smaller, so the last neighbourhood is the largest.
  while (std::ssize(level.back()) > largest) {
    const int64_t count = std::ssize(level);
    level.resize(2 * count);
    pool.parallel_for(count, [&](int64_t i, int) {
      level[count + i] = split_off(features, level[i], {draw, Purpose::order, uint64_t(count + i)});
    });
  }
  return level;
}

std::vector<Keys> neighbour_graph(const Features& features, int count, ThreadPool& pool,
                                  FunctionRef<void()> between_trees) {
  std::vector<Keys> graph(features.count());
  if (features.count() < 2) return graph;
  if (features.count() <= trees * leaf_rows / 2) {
    link_within(features, neighbourhoods(features, INT64_MAX, 0, pool)[0], count, graph, pool);
    return graph;
  }
  for (int tree = 0; tree < trees; ++tree) {
    const std::vector<Neighbourhood> leaves = neighbourhoods(features, leaf_rows, tree, pool);
    pool.parallel_for(std::ssize(leaves), [&](int64_t leaf, int) {
      link_within(features, leaves[leaf], count, graph, pool);
    });
    between_trees();
  }
  return graph;
}

}  // namespace rectifier::search
