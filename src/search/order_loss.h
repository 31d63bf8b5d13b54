#pragma once

#include "search/matrix.h"

namespace rectifier::search {

/// The term of the autoencoder's loss that keeps neighbours in order. Each row picks another by a
/// softmax over their codes' squared distances, and the loss is the cross-entropy against picking
/// its nearest rows in `inputs`, the nearer the likelier, averaged over the rows.
struct OrderLoss {
  static constexpr int neighbours = 8;
  /// The likelihood of the neighbour at `rank`, from 0, before the likelihoods are made to sum
  /// to 1.
  static constexpr float weight(int rank) { return 1 / (static_cast<float>(rank) + 2); }

  float sharpness = 1;  ///< a logit is minus half the squared distance, times this

  /// For `codes`, whose units lie between -1 and 1.
  Matrix gradient(const Matrix& inputs, const Matrix& codes, ThreadPool& pool) const;
};

}  // namespace rectifier::search
