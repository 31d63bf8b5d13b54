#pragma once

#include <cstdint>
#include <vector>

#include "base/thread_pool.h"
#include "search/best.h"
#include "search/features.h"

// Which rows lie near each other, in n log n time.
namespace rectifier::search {

using Neighbourhood = std::vector<uint32_t>;

/// Divides the rows into neighbourhoods of at most `largest` and about half that at least: the
/// leaves of a tree that halves them along random directions. Each `draw` gives another tree.
std::vector<Neighbourhood> neighbourhoods(const Features& features, int64_t largest, uint64_t draw,
                                          ThreadPool& pool);

/// For each row, the keys of the `count` nearest others, by squared distance, that share a
/// neighbourhood with it in any of several trees. Up to a few thousand rows that is exact.
/// `between_trees` may throw to stop the work.
std::vector<Keys> neighbour_graph(const Features& features, int count, ThreadPool& pool,
                                  FunctionRef<void()> between_trees);

}  // namespace rectifier::search
