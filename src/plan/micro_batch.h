#pragma once

#include "plan/lowering.h"

// How many images pass through the network at once.
namespace rectifier::plan {

/// Whether every gradient is summed before any update.
bool sums_gradients(const Job& job, int micro_batch);

/// The forward pass, and in training the backward pass.
ProgramBuilder lower_main(const Job& job, int micro_batch);

/// All that a rank has of the batch if it fits on every rank, or else the fewest equal parts that
/// do. `unit` images cannot be parted.
int choose_micro_batch(const Job& job, int unit);

}  // namespace rectifier::plan
