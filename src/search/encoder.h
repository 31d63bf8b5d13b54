#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "model/values.h"
#include "search/features.h"
#include "search/matrix.h"

namespace rectifier::search {

struct EncoderShape {
  int64_t features = 0;
  int64_t axes = 0;
  int64_t hidden = 0;
  int64_t bits = 0;

  int64_t weights() const {
    return features * (1 + axes) + (axes + 1) * (bits + hidden) + (hidden + 1) * bits;
  }
};

/// The half of the autoencoder that is kept. With x = (features - mean) * axes, a bit is 1 where
/// its unit is above zero in direct(x) + second(relu(first(x))).
struct Encoder {
  EncoderShape shape;
  /// The mean, the axes, then direct, first and second, each as inputs x outputs and a bias.
  model::Values weights;
};

/// (features - mean) * axes
Matrix project(const Features& features, std::span<const float> mean, std::span<const float> axes,
               ThreadPool& pool);

/// The codes, one after another. A row's code does not depend on the rows that come with it.
std::vector<uint32_t> encode(const Encoder& encoder, const Features& features, ThreadPool& pool);

}  // namespace rectifier::search
