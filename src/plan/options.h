#pragma once

#include <cstdint>

namespace rectifier::cluster {
class Ranks;
}

namespace rectifier::plan {

/// Where each layer is computed, among several ranks.
enum class Scheme : uint8_t {
  data,    ///< all by batch
  hybrid,  ///< fc layers by channel
  he,      ///< fc layers on the first rank
  towers   ///< convolutions and fc layers by channel
};

/// See backend::Rule.
enum class Optimiser : uint8_t { momentum, nesterov, adamw };

struct Options {
  bool training = false;
  int batch = 1;
  /// The images that pass through the network at once. 0 takes as many as memory allows; a resumed
  /// run gives the number that it started with.
  int micro_batch = 0;
  /// False gives the plain program: a kernel for each stage, nothing folded, nothing in place.
  bool fuse = true;

  uint64_t seed = 0;  ///< of dropout
  float momentum = 0.9F;
  float weight_decay = 0;    ///< never applied to PReLU's slopes
  bool decay_biases = true;  ///< and batch normalisation's scales
  bool keep_gradients = false;

  Optimiser optimiser = Optimiser::momentum;
  float square_momentum = 0.999F;  ///< AdamW's second beta; `momentum` is its first
  float epsilon = 1e-8F;           ///< AdamW's
  float label_smoothing = 0;
  float clip = 0;       ///< the longest L2 norm of all gradients together; 0 for no limit
  float averaging = 0;  ///< the momentum of a moving average of the weights; 0 for none
  int norm_group = 32;  ///< the images that share batch normalisation's statistics

  /// If set, all of these plan and run together. `batch` is then their total, and `micro_batch` is
  /// each one's.
  const cluster::Ranks* ranks = nullptr;
  Scheme scheme = Scheme::data;
};

}  // namespace rectifier::plan
