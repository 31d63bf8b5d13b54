#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "search/encoder.h"

namespace rectifier::search {

/// Told after each step how many images have been shown. To stop, throw from it.
using TrainingProgress = FunctionRef<void(int64_t done, int64_t total)>;

/// Trains an autoencoder with `bits` rounded code units, and keeps its encoder. The rows must be in
/// random order, because only the first tens of thousands are used. One row is enough.
Encoder train_encoder(const Features& features, int bits, ThreadPool& pool,
                      TrainingProgress progress);

}  // namespace rectifier::search
