#pragma once

#include <cstdint>

#include "backend/operations.h"

// Which stages can share a tail, and what its backward pass then needs.
namespace rectifier::plan {

enum class Stage : uint8_t { addend, activation, lrn, pool, dropout };

/// Whether `stage` can join the end of `op`. `activation` is the stage's, if it is one.
bool accepts(const backend::TailForward& op, Stage stage, const model::Activation& activation);

/// The smaller of the maps from which the tail's gradient can be had.
backend::Saved choose_saved(const backend::Tail& tail, bool fuse);

}  // namespace rectifier::plan
