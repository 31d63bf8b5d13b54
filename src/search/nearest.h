#pragma once

#include <cstdint>
#include <vector>

#include "search/codes.h"
#include "search/encoder.h"
#include "search/features.h"

// Each function gives, for each query, the keys of up to `top` rows, by squared Euclidean distance.
namespace rectifier::search {

/// The neighbours that a shortlist's length and recall are stated for.
constexpr int usual_top = 10;

struct Collection {
  Features features;
  Codes codes;
  const Encoder& encoder;
};

/// Compares every row.
std::vector<Keys> nearest_exactly(const Features& features, const Features& queries, int64_t top,
                                  ThreadPool& pool);

/// Compares only the `shortlist` rows whose codes are nearest.
std::vector<Keys> nearest_by_codes(const Collection& collection, const Features& queries,
                                   int64_t top, int64_t shortlist, ThreadPool& pool);

struct Shortlist {
  int64_t length = 0;
  double recall = 1;  ///< the share of the usual_top nearest neighbours that it holds
};

/// A shortlist that holds nearly all of the nearest neighbours of `probes`, which are rows of the
/// collection.
Shortlist choose_shortlist(const Collection& collection, const Features& probes, ThreadPool& pool);

}  // namespace rectifier::search
