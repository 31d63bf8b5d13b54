#include "search/audit.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "search/sketch.h"

namespace rectifier::search {
namespace {

constexpr float most_duplicate_ratio = 0.35F;
// Equal sketches then prove nothing where all are equal, as those of blank pictures are.
constexpr float sketch_noise = 0.02F;
constexpr size_t spacing_rank = 5;
constexpr int least_voters = 3;
constexpr double least_majority = 0.6;
constexpr double most_own_share = 0.06;  // of what the label's other images get
constexpr double least_class_agreement = 0.3;

/// Distances between neighbours, measured against those of their ordinary neighbours.
template <class Distance>
class Yardstick {
 public:
  /// `distance(row, key)` is from a row to one of its neighbours.
  Yardstick(const std::vector<Keys>& graph, const Distance& distance) : distance_(distance) {
    std::vector<float> distances;
    for (uint32_t row = 0; row < graph.size(); ++row) {
      distances.clear();
      for (const uint64_t key : graph[row]) distances.push_back(distance(row, key));
      spacing_.push_back(nth_smallest(distances, std::min(spacing_rank, distances.size()) - 1));
    }
    // Among many copies of one picture, such as a video's frames, no neighbour is ordinary.
    distances = spacing_;
    const float least = nth_smallest(distances, distances.size() / 2) / 2;
    for (float& spacing : spacing_) spacing = std::max(spacing, least);
  }

  float ratio(uint32_t row, uint64_t key) const {
    const float distance = distance_(row, key);
    return distance == 0 ? 0 : distance / std::min(spacing_[row], spacing_[row_of(key)]);
  }

 private:
  static float nth_smallest(std::vector<float>& values, size_t n) {
    std::ranges::nth_element(values, values.begin() + static_cast<ptrdiff_t>(n));
    return values[n];
  }

  Distance distance_;
  std::vector<float> spacing_;
};

/// How a row's neighbours vote. A small class asks no more of them than could agree with it.
Outvoted poll(uint32_t row, const Keys& keys, std::span<const int> labels, int64_t class_size) {
  std::vector<int> votes(std::min<int64_t>(std::ssize(keys), class_size - 1));
  for (size_t i = 0; i < votes.size(); ++i) votes[i] = labels[row_of(keys[i])];
  Outvoted result{.row = row, .neighbours = static_cast<int>(votes.size())};
  for (const int label : votes) {
    const auto count = static_cast<int>(std::ranges::count(votes, label));
    if (label == labels[row]) {
      result.for_own = count;
    } else if (count > result.for_suggested) {
      result.suggested = label;
      result.for_suggested = count;
    }
  }
  return result;
}

double share(int votes, const Outvoted& poll) {
  return static_cast<double>(votes) / std::max(poll.neighbours, 1);
}

}  // namespace

std::vector<NearPair> near_duplicates(const std::vector<Keys>& graph, const Matrix& sketches,
                                      std::span<const int> sides) {
  if (graph.size() < 2) return {};
  const auto apart = [](uint32_t, uint64_t key) { return std::sqrt(distance_of(key)); };
  const Yardstick by_features(graph, apart);
  const Yardstick by_sketches(graph, [&](uint32_t row, uint64_t key) {
    const auto [first, second] = std::minmax({row, row_of(key)});
    return sketch_noise + sketch_distance(sketches[first], sketches[second]);
  });
  std::vector<NearPair> pairs;
  for (uint32_t row = 0; row < graph.size(); ++row) {
    NearPair best{.ratio = most_duplicate_ratio};
    for (const uint64_t key : graph[row]) {
      if (sides[row_of(key)] == sides[row]) continue;
      const float ratio = by_features.ratio(row, key) * by_sketches.ratio(row, key);
      const auto [first, second] = std::minmax({row, row_of(key)});
      if (ratio < best.ratio) best = {first, second, apart(row, key), ratio};
    }
    if (best.ratio < most_duplicate_ratio) pairs.push_back(best);
  }
  const auto order = [](const NearPair& pair) {
    return std::tuple(pair.ratio, pair.first, pair.second);
  };
  std::ranges::sort(pairs, {}, order);
  pairs.erase(std::ranges::unique(pairs, {}, order).begin(), pairs.end());
  return pairs;
}

std::vector<Outvoted> outvoted_labels(const std::vector<Keys>& graph, std::span<const int> labels) {
  if (graph.empty()) return {};
  std::vector<int64_t> sizes(std::ranges::max(labels) + 1);
  for (const int label : labels) ++sizes[label];
  std::vector<Outvoted> polls;
  std::vector<double> agreement(sizes.size());
  for (uint32_t row = 0; row < graph.size(); ++row) {
    const int label = labels[row];
    const Outvoted& votes = polls.emplace_back(poll(row, graph[row], labels, sizes[label]));
    agreement[label] += share(votes.for_own, votes) / static_cast<double>(sizes[label]);
  }
  // A class whose images do not gather at all is one that the features cannot judge.
  std::erase_if(polls, [&](const Outvoted& votes) {
    const double usual = agreement[labels[votes.row]];
    return votes.neighbours < least_voters || usual < least_class_agreement ||
           share(votes.for_own, votes) > most_own_share * usual ||
           share(votes.for_suggested, votes) < least_majority;
  });
  std::ranges::stable_sort(polls, {}, [](const Outvoted& votes) {
    return share(votes.for_own - votes.for_suggested, votes);
  });
  return polls;
}

}  // namespace rectifier::search
