#include "search/best.h"

#include <utility>

#include "base/shape.h"

namespace rectifier::search {
namespace {

// Enough queries to pay for bringing the rows from memory.
constexpr int64_t most_queries_together = 32;

}  // namespace

void Best::trim() {
  if (keys_.size() < count_) return;
  std::nth_element(keys_.begin(), keys_.begin() + count_ - 1, keys_.end());
  keys_.resize(count_);
  bound_ = keys_.back();
}

Keys Best::take() {
  trim();
  std::ranges::sort(keys_);
  return std::move(keys_);
}

std::vector<Keys> scan_in_parallel(int64_t queries, int64_t rows, int64_t granule, int64_t count,
                                   ThreadPool& pool, Scan scan) {
  if (queries == 0) return {};
  const int64_t teams = divide_up(queries, most_queries_together);
  const int64_t granules = divide_up(rows, granule);
  const int64_t parts = std::clamp<int64_t>(divide_up<int64_t>(pool.size(), teams), 1, granules);
  std::vector<std::vector<Best>> best(parts, std::vector(queries, Best(count)));
  pool.parallel_for(teams * parts, [&](int64_t task, int) {
    const int64_t team = task / parts;
    const int64_t part = task % parts;
    const int64_t first = team * queries / teams;
    scan(first, std::span(best[part]).subspan(first, (team + 1) * queries / teams - first),
         part * granules / parts * granule,
         std::min(rows, (part + 1) * granules / parts * granule));
  });
  std::vector<Keys> result(queries);
  pool.parallel_for(queries, [&](int64_t query, int) {
    for (int64_t part = 1; part < parts; ++part) {
      for (const uint64_t key : best[part][query].take()) best[0][query].offer(key);
    }
    result[query] = best[0][query].take();
  });
  return result;
}

}  // namespace rectifier::search
