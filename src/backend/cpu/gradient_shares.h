#pragma once

#include <algorithm>

#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {

/// A weight gradient's sums over separate shares of the batch. They are added in order, so the
/// result does not depend on which thread made which.
class GradientShares {
 public:
  GradientShares(const ProductPass& op, int most_shares, ScratchPlan& scratch)
      : result_(op.weights),
        pieces_(static_cast<int>(op.product.weight_count()), 1 << 14),
        others_(scratch.add(pieces_.total, std::max(most_shares - 1, 0))) {}

  float* of(const Frame& frame, int64_t share) const {
    return share == 0 ? frame.at<float>(result_) : others_.in(frame.scratch, share - 1);
  }

  void add_up(const Machine& machine, const Frame& frame, int64_t shares) const {
    machine.pool.parallel_for(shares > 1 ? pieces_.count : 0, [&](int64_t piece, int /*worker*/) {
      float* sum = of(frame, 0) + pieces_.begin(piece);
      const int count = pieces_.length(piece);
      for (int share = 1; share < shares; ++share) {
        const float* addend = of(frame, share) + pieces_.begin(piece);
        for (int i = 0; i < count; ++i) sum[i] += addend[i];
      }
    });
  }

 private:
  TensorId result_;
  Parts pieces_;
  ScratchPlan::Slot others_;
};

}  // namespace rectifier::backend::cpu
