#include "evaluate/pass.h"

#include <vector>

namespace rectifier::evaluate {

bool run_pass(plan::Engine& engine, int classes, data::Loader loader,
              FunctionRef<bool(const Outcome&)> receive) {
  std::vector<float> probabilities;
  while (const data::Batch* batch = loader.next()) {
    probabilities.resize(batch->samples.size() * classes);
    const backend::Totals totals = engine.predict(batch->samples, probabilities);
    if (!receive({*batch, probabilities, totals})) return false;
  }
  return true;
}

}  // namespace rectifier::evaluate
