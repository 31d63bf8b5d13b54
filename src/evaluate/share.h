#pragma once

#include <algorithm>
#include <cstdint>

#include "base/shape.h"

namespace rectifier::evaluate {

/// One of several processes that score a data set together.
struct Share {
  int index = 0;
  int count = 1;
};

/// The items are dealt out in runs, one to each share in every round, so the rounds' results follow
/// each other in order. All shares have the same number of rounds; a last run may be short or
/// empty.
class Rounds {
 public:
  /// There must be an item.
  Rounds(int64_t items, int longest_run, Share share)
      : items_(items),
        run_(std::min<int64_t>(longest_run, divide_up<int64_t>(items, share.count))),
        share_(share) {}

  int64_t count() const { return divide_up(items_, run_ * share_.count); }
  int64_t longest_run() const { return run_; }
  /// The data set's index of the share's item number `position`, which may be past its end.
  int64_t item(int64_t position) const {
    return (position / run_ * share_.count + share_.index) * run_ + position % run_;
  }

 private:
  int64_t items_;
  int64_t run_;
  Share share_;
};

}  // namespace rectifier::evaluate
