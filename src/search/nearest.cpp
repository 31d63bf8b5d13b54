#include "search/nearest.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace rectifier::search {
namespace {

constexpr int64_t most_listed_at_once = 4 << 20;  // rows, in the shortlists of all queries
constexpr int64_t shortest_shortlist = 200;
constexpr double wanted_recall = 0.98;

Keys rerank(const Features& features, const float* query, const Keys& shortlist, int64_t top) {
  std::vector<uint32_t> rows(shortlist.size());
  std::ranges::transform(shortlist, rows.begin(), row_of);
  std::vector<float> distances(rows.size());
  routines().squared_distances(query, features.pick(rows), features.width(), distances.data());
  Best best(top);
  for (size_t i = 0; i < rows.size(); ++i) best.offer(key_of(distances[i], rows[i]));
  return best.take();
}

/// The first of each list is the probe itself. A row that ties with the last true one counts.
double recall_of(const std::vector<Keys>& found, const std::vector<Keys>& truth) {
  int64_t hits = 0;
  for (size_t probe = 0; probe < found.size(); ++probe) {
    const float limit = distance_of(truth[probe].back());
    hits += std::ranges::count_if(found[probe].begin() + 1, found[probe].end(),
                                  [&](uint64_t key) { return distance_of(key) <= limit; });
  }
  return static_cast<double>(hits) / static_cast<double>(found.size() * usual_top);
}

}  // namespace

std::vector<Keys> nearest_exactly(const Features& features, const Features& queries, int64_t top,
                                  ThreadPool& pool) {
  const auto scan = [&](int64_t first_query, std::span<Best> best, int64_t begin, int64_t end) {
    std::vector<const float*> team(best.size());
    for (size_t i = 0; i < team.size(); ++i) team[i] = queries[first_query + i];
    std::vector<float> distances(team.size());
    for (int64_t row = begin; row < end; ++row) {
      routines().squared_distances(features[row], team, features.width(), distances.data());
      for (size_t i = 0; i < team.size(); ++i) best[i].offer(key_of(distances[i], row));
    }
  };
  return scan_in_parallel(queries.count(), features.count(), 1, top, pool, scan);
}

std::vector<Keys> nearest_by_codes(const Collection& collection, const Features& queries,
                                   int64_t top, int64_t shortlist, ThreadPool& pool) {
  if (shortlist >= collection.features.count()) {
    return nearest_exactly(collection.features, queries, top, pool);
  }
  std::vector<Keys> result(queries.count());
  const int64_t together = std::max<int64_t>(most_listed_at_once / shortlist, 1);
  for (int64_t first = 0; first < queries.count(); first += together) {
    const Features some = queries.part(first, std::min(together, queries.count() - first));
    const std::vector<Keys> listed =
        nearest_codes(collection.codes, encode(collection.encoder, some, pool), shortlist, pool);
    pool.parallel_for(some.count(), [&](int64_t i, int) {
      result[first + i] = rerank(collection.features, some[i], listed[i], top);
    });
  }
  return result;
}

Shortlist choose_shortlist(const Collection& collection, const Features& probes, ThreadPool& pool) {
  const int64_t count = collection.features.count();
  if (count <= shortest_shortlist || probes.count() == 0) return {count};
  const std::vector<Keys> truth = nearest_exactly(collection.features, probes, usual_top + 1, pool);
  for (int64_t length = shortest_shortlist; length < count; length += length / 2) {
    const double recall =
        recall_of(nearest_by_codes(collection, probes, usual_top + 1, length, pool), truth);
    if (recall >= wanted_recall) return {length, recall};
  }
  return {count};
}

}  // namespace rectifier::search
