#pragma once

#include <span>

#include "base/function_ref.h"
#include "data/loader.h"
#include "plan/engine.h"

namespace rectifier::evaluate {

/// One batch and what the network made of it.
struct Outcome {
  const data::Batch& batch;
  std::span<const float> probabilities;  ///< samples x classes
  backend::Totals totals;
};

/// Runs the network on each of the loader's batches. `receive` returns false to end the pass early,
/// and then so does this.
bool run_pass(plan::Engine& engine, int classes, data::Loader loader,
              FunctionRef<bool(const Outcome&)> receive);

}  // namespace rectifier::evaluate
