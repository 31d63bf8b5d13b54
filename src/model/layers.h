#pragma once

#include <cstdint>
#include <variant>
#include <vector>

// What each kind of layer computes, as plain data.
namespace rectifier::model {

struct Input {};

/// A square convolution.
struct Convolution {
  int channels = 0;
  int kernel = 0;
  int stride = 1;
  int pad = 0;
  int groups = 1;
  bool biased = true;  ///< adds a bias for each output channel
};

/// A convolution with its own weights and biases at every output position.
struct LocallyConnected {
  int channels = 0;
  int kernel = 0;
  int stride = 1;
  int pad = 0;
};

/// Weights and biases over the whole input, taken in PyTorch's order: channel, row, column.
struct FullyConnected {
  int units = 0;
};

enum class ActivationKind : uint8_t { identity, relu, leaky_relu, prelu, tanh, sigmoid };

struct Activation {
  ActivationKind kind = ActivationKind::identity;
  float slope = 0;      ///< leaky ReLU's fixed slope; PReLU's first one
  bool shared = false;  ///< PReLU has one slope for the layer, not one for each channel

  constexpr bool has_slope() const {
    return kind == ActivationKind::leaky_relu || kind == ActivationKind::prelu;
  }
};

/// b[c] = a[c] / (k + alpha * sum of a[j]^2)^beta over the `size` (odd) channels centred on c, cut
/// off at the ends of c's group. Alpha is not divided by the size.
struct Lrn {
  int size = 5;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 2;
  int groups = 1;
};

enum class PoolKind : uint8_t { max, average };

/// Windows start `pad` before the map and are cut off at its edge. An average divides by the pixels
/// that remain.
struct Pool {
  static constexpr int max_size = 15;  ///< of a max pool, so that a place in a window fits a byte

  PoolKind kind = PoolKind::max;
  int size = 2;
  int stride = 2;
  bool round_up = false;    ///< keep a last, partial window, as PyTorch's ceil_mode does
  int pad = 0;              ///< less than the size
  bool counts_pad = false;  ///< an average also counts the window's pixels within the padding
};

/// Pools each channel's whole map.
struct GlobalPool {
  PoolKind kind = PoolKind::average;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias for each channel. Training takes the mean
/// and the variance from the images at hand, and moves the running ones, which inference uses,
/// towards them by the share `momentum`.
struct BatchNorm {
  float epsilon = 1e-5F;
  float momentum = 0.1F;
};

/// The sum of two maps of one shape.
struct Add {};

/// Spatial pyramid max pooling. The output is 1 x 1, ordered by level, channel, row, column.
struct Spp {
  std::vector<int> levels;
};

struct Dropout {
  float rate = 0.5F;
  /// True scales by 1 / (1 - rate) in training. False, the papers' form, scales by 1 - rate in
  /// inference.
  bool rescale = true;
};

using Layer = std::variant<Input, Convolution, LocallyConnected, FullyConnected, Activation, Lrn,
                           Pool, Spp, Dropout, GlobalPool, BatchNorm, Add>;

}  // namespace rectifier::model
