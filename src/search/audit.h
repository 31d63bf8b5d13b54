#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "search/best.h"
#include "search/matrix.h"

// Faults of a data set that show in its neighbour_graph().
namespace rectifier::search {

/// The neighbours that the graph should have for each row.
constexpr int audit_neighbours = 20;

struct NearPair {
  uint32_t first = 0;  ///< the lower row
  uint32_t second = 0;
  float distance = 0;
  /// The distance over that of their fifth nearest neighbours, times the same for their sketches.
  float ratio = 0;
};

/// Rows on different `sides` that are far nearer to each other than to their other neighbours,
/// the clearest first. A row brings in only its clearest such partner.
std::vector<NearPair> near_duplicates(const std::vector<Keys>& graph, const Matrix& sketches,
                                      std::span<const int> sides);

struct Outvoted {
  uint32_t row = 0;
  int suggested = 0;
  int neighbours = 0;  ///< that were asked
  int for_suggested = 0;
  int for_own = 0;
};

/// Rows whose neighbours nearly all have one other label, the clearest first.
std::vector<Outvoted> outvoted_labels(const std::vector<Keys>& graph, std::span<const int> labels);

}  // namespace rectifier::search
