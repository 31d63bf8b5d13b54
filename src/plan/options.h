#pragma once

#include <cstdint>

namespace rectifier::plan {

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
  float weight_decay = 0;  ///< never applied to PReLU's slopes
  bool decay_biases = true;
  bool keep_gradients = false;
};

}  // namespace rectifier::plan
