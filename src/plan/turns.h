#pragma once

#include <span>
#include <vector>

#include "base/range.h"
#include "base/sample.h"

namespace rectifier::plan {

/// Cuts a batch into turns, in each of which every rank takes one micro-batch of its slots.
class Turns {
 public:
  /// `slots` is by rank, and the first rank has the most.
  Turns(std::span<const Sample> samples, std::span<const Range> slots, int rank, int micro_batch)
      : samples_(samples), slots_(slots), rank_(rank), micro_batch_(micro_batch) {}

  /// False at the end.
  bool next() {
    if (taken(0, ++turn_).empty()) return false;
    whole_.clear();
    images_.clear();
    for (int rank = 0; rank < std::ssize(slots_); ++rank) {
      const auto part = samples_of(taken(rank, turn_));
      const auto begin = static_cast<int>(whole_.size());
      whole_.insert(whole_.end(), part.begin(), part.end());
      images_.push_back({begin, static_cast<int>(whole_.size())});
    }
    return true;
  }

  bool first() const { return turn_ == 0; }
  bool last() const { return taken(0, turn_ + 1).empty(); }
  Range own_slots() const { return taken(rank_, turn_); }
  std::span<const Sample> own() const { return samples_of(own_slots()); }
  /// All ranks' samples, and where each rank's lie among them.
  std::span<const Sample> whole() const { return whole_; }
  const std::vector<Range>& images() const { return images_; }

 private:
  Range taken(int rank, int turn) const {
    const int begin = slots_[rank].begin + turn * micro_batch_;
    return overlap(overlap({begin, begin + micro_batch_}, slots_[rank]),
                   {0, static_cast<int>(samples_.size())});
  }

  std::span<const Sample> samples_of(Range slots) const {
    return slots.empty() ? samples_.first(0) : samples_.subspan(slots.begin, slots.size());
  }

  std::span<const Sample> samples_;
  std::span<const Range> slots_;
  int rank_;
  int micro_batch_;
  int turn_ = -1;
  std::vector<Sample> whole_;
  std::vector<Range> images_;
};

}  // namespace rectifier::plan
