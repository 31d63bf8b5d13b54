#pragma once

#include <cstdint>
#include <vector>

#include "backend/operations.h"
#include "base/function_ref.h"
#include "base/thread_pool.h"

namespace rectifier::train {

struct LabelledFeatures {
  int64_t width = 0;
  int classes = 0;
  std::vector<float> rows;  ///< images x width, in a random order
  std::vector<int> labels;
};

struct FittedClassifier {
  std::vector<float> weights;  ///< classes x width
  std::vector<float> bias;
  backend::Totals totals;  ///< on the rows that it was fitted to
};

/// Multinomial logistic regression with an L2 penalty. Neither the features' scale nor the number
/// of threads changes the result. `between_steps` may throw, to stop it.
FittedClassifier fit_classifier(LabelledFeatures features, ThreadPool& pool,
                                FunctionRef<void()> between_steps);

}  // namespace rectifier::train
