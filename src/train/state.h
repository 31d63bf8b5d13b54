#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/operations.h"
#include "model/safetensors.h"
#include "rectifier/observer.h"

namespace rectifier::train {

/// Where a run stands. With the weights and the optimiser's slots, it is all that a resume needs.
struct State {
  std::vector<Epoch> history;  ///< the finished epochs
  bool finished = false;

  // The epoch under way.
  int batch_size = 0;
  int64_t batches = 0;
  backend::Totals totals;
  double seconds = 0;
  double waiting_seconds = 0;

  std::string hardware;  ///< Backend::description()
  std::string tuning;    ///< each rank's Backend::tuning()
  static constexpr std::string_view between_ranks = "\f";
};

/// As entries for a model file, with every number exact. A finished state leaves out times and
/// hardware, so that equal runs end in equal files.
model::Metadata to_metadata(const State& state);

/// Refuses entries that are missing or damaged; `origin` is what the message calls their file.
State state_from(const model::Metadata& metadata, const std::string& origin);

}  // namespace rectifier::train
