#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/function_ref.h"
#include "base/range.h"
#include "model/graph.h"
#include "model/preprocessing.h"
#include "model/values.h"
#include "plan/options.h"

namespace rectifier::plan {

/// One kernel of a plan. Work and bytes are for one micro-batch.
struct StepSummary {
  std::string layer;
  std::string operations;
  std::string kernel;
  int64_t multiply_adds = 0;  ///< as the direct method counts them
  size_t bytes = 0;           ///< of the tensors that it reads and writes
  double seconds = 0;         ///< only from Engine::profile
};

struct PlanSummary {
  std::vector<StepSummary> steps;
  int micro_batch = 0;
  size_t arena_bytes = 0;
  size_t persistent_bytes = 0;  ///< weights, their copies and velocities
};

/// What training keeps of a parameter beside its weights.
enum class Slot : uint8_t {
  velocity,
  squares,  ///< AdamW's second moment
  average   ///< with Options::averaging. It starts at the loaded weights
};

/// A network planned for one back end, with its weights and optimiser state. Every tensor that
/// passes in or out has PyTorch's layout.
///
/// With Options::ranks, all ranks make the same calls, with whole tensors and whole batches. A
/// sample's slot is its place in the batch; only those of read_slots() need more than their `draw`.
class Engine {
 public:
  /// Plans, splitting the batch if it does not fit. No memory is touched before load_weights().
  /// The back end must outlive the engine.
  Engine(backend::Backend& backend, const model::Graph& graph,
         const model::Normalisation& normalisation, const Options& options);
  ~Engine();

  /// The training plan, or the inference plan of an engine that does not train.
  PlanSummary summary() const;

  /// The samples whose loss and probabilities this rank computes.
  Range own_slots() const;
  /// The samples whose pixels it reads.
  Range read_slots() const;
  /// What this rank has sent to the others, over all steps.
  int64_t bytes_sent() const;

  void load_weights(const model::ValueSource& source);
  /// After load_weights(), gives a parameter that learns new weights, and restarts its average.
  void replace(int parameter, const model::Values& values);
  /// Runs `work` on the first rank, while the others hand over the values that it asks for. Among
  /// ranks, values can be had only there.
  void on_first_rank(FunctionRef<void()> work) const;
  /// Frozen parameters have no slots, and statistics have no velocity.
  bool has(Slot slot, int parameter) const;
  /// After load_weights(). It asks `source` only for the parameters that have the slot.
  void load(Slot slot, const model::ValueSource& source);
  /// Only an engine that trains gives its weights back. The result may look at the engine's memory,
  /// so it holds only until the next step.
  model::Values weights(int parameter) const;
  model::Values values(Slot slot, int parameter) const;
  /// What predict() uses: the parameter's average if it has one, or else its weights.
  model::Values predicting_weights(int parameter) const;
  /// The last step's gradient. Needs Options::keep_gradients.
  model::Values gradients(int parameter) const;

  /// One update from up to Options::batch labelled samples. It does not wait for a GPU.
  void train(std::span<const Sample> samples, float rate, int64_t step);
  /// The sums over the training steps since they were last set, on all ranks. It waits for the
  /// device.
  backend::Totals training_totals() const;
  void set_training_totals(const backend::Totals& totals);

  /// Fills samples x classes `probabilities`, for any number of samples, and returns the sums over
  /// those that have a label. `features`, unless empty, gets samples x Graph::features().
  /// Among ranks, that holds for the samples whose index modulo the batch is in own_slots().
  backend::Totals predict(std::span<const Sample> samples, std::span<float> probabilities,
                          std::span<float> features = {});

  /// Runs what summary() describes on one micro-batch, a kernel at a time, and times each.
  PlanSummary profile(std::span<const Sample> samples, float rate);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rectifier::plan
