#include "search/codes.h"

#include <array>

namespace rectifier::search {
namespace {

// Every query of a team reads this many codes while they are in the first-level cache.
constexpr int64_t chunk = 8 * code_group;

}  // namespace

std::vector<uint32_t> group_codes(std::span<const uint32_t> codes, int words) {
  const int64_t count = std::ssize(codes) / words;
  std::vector<uint32_t> groups(Codes::size(count, words));
  for (int64_t row = 0; row < count; ++row) {
    for (int word = 0; word < words; ++word) {
      groups[Codes::place(row, word, words)] = codes[row * words + word];
    }
  }
  return groups;
}

std::vector<Keys> nearest_codes(const Codes& codes, std::span<const uint32_t> queries,
                                int64_t count, ThreadPool& pool, const Routines& vectors) {
  const int words = codes.words;
  const auto scan = [&](int64_t first_query, std::span<Best> best, int64_t begin, int64_t end) {
    std::array<uint64_t, chunk> found;
    for (int64_t first = begin; first < end; first += chunk) {
      const int64_t groups = divide_up<int64_t>(std::min(chunk, end - first), code_group);
      for (size_t i = 0; i < best.size(); ++i) {
        // Rows only rise, so one that ties with the bound's distance has lost.
        const auto bound = static_cast<uint32_t>(best[i].bound() >> 32);
        const int64_t nearer =
            vectors.scan({&codes.groups[first * words], groups, &queries[(first_query + i) * words],
                          words, static_cast<uint32_t>(first), bound},
                         found.data());
        for (const uint64_t key : std::span(found).first(nearer)) {
          if (row_of(key) < end) best[i].offer(key);
        }
      }
    }
  };
  return scan_in_parallel(std::ssize(queries) / words, codes.count, chunk, count, pool, scan);
}

}  // namespace rectifier::search
