#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/backend.h"
#include "model/graph.h"
#include "model/preprocessing.h"
#include "model/values.h"

namespace rectifier::plan {

/// Which windows of the last map are classified.
enum class Windows : uint8_t {
  five,  ///< the four corners and the centre, which lies at (slack / 2) rounded down
  all    ///< every position, at a stride of 1
};

/// Runs a classifier's convolutions once over a whole picture, and the rest of it on windows of the
/// last map, each as large as that map is in training. The map is the one that the first SPP,
/// global pool, fully or locally connected layer reads. A mean image is replaced by its mean
/// colour.
///
/// Pictures share a few plans, one for each rounded-up size, which share their memory.
class SlidingEngine {
 public:
  /// The back end must outlive the engine.
  SlidingEngine(backend::Backend& backend, const model::Graph& graph,
                const model::Normalisation& normalisation, const model::ValueSource& weights);
  ~SlidingEngine();

  /// Fills pictures x classes `probabilities` with the mean over each picture's windows. Of a
  /// Sample only the pixels, their size and `flip` count. A picture that the layers cannot take,
  /// such as one smaller than the input, is centred among zeros in the next size that they can. A
  /// few dozen pictures at once run faster than one.
  void predict(std::span<const Sample> pictures, Windows windows, std::span<float> probabilities);

  /// The plans made so far for the convolutions.
  int plans_made() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rectifier::plan
