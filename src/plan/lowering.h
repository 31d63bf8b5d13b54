#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "backend/backend.h"
#include "model/graph.h"
#include "model/preprocessing.h"
#include "plan/builder.h"
#include "plan/options.h"
#include "plan/placement.h"

// From a graph to programs.
namespace rectifier::plan {

/// Where a graph's input comes from.
enum class Source : uint8_t {
  pictures,  ///< the batch's samples
  canvases,  ///< the same, each filling a corner of the input; extents_name() says how much of a
             ///< map
  vectors,   ///< the tensor input_name, which the host writes
  windows    ///< cut from the pixels in input_name, at places_name
};

/// What becomes of the last node's result.
enum class Sink : uint8_t {
  softmax,
  map,    ///< it is left in output_name
  vector  ///< the same in f32, without the last bias. The host writes its gradient
};

struct Job {
  const backend::Backend& backend;
  const model::Graph& graph;
  const model::Normalisation& normalisation;
  const Options& options;
  Source source = Source::pictures;
  Sink sink = Sink::softmax;
  int64_t stored_pixels = 0;    ///< that windows are cut from
  bool input_gradient = false;  ///< of vectors, left in gradient_name(input_name)
  const Part* part = nullptr;   ///< among ranks; `graph` is then the part's

  /// Whether the parameter's gradient is summed over ranks.
  bool sums_over_ranks(int parameter) const {
    return part != nullptr && part->replicated(parameter);
  }
};

/// Whether a step changes the parameter.
inline bool learns(const model::Parameter& parameter, const Options& options) {
  return options.training && parameter.rate_factor != 0;
}

/// A forward program, and what its backward pass must know.
struct ForwardPass {
  ProgramBuilder builder;
  /// The index in Graph::parameters of each tensor that stands for one that learns.
  std::map<backend::TensorId, int> parameters;
  /// The tensors that need a gradient.
  std::set<backend::TensorId> learning;
  /// By Norm::moments: the running mean and variance.
  std::map<backend::TensorId, std::pair<backend::TensorId, backend::TensorId>> statistics;
  backend::TensorId logits = backend::no_tensor;
  backend::TensorId last_bias = backend::no_tensor;
  backend::TensorId logit_gradient = backend::no_tensor;
};

/// Outside training, a job that averages its weights reads the averages.
ForwardPass lower_forward(const Job& job, int batch, bool training);

/// Adds the backward pass. With `split`, gradients are added to their sums and lower_updates() must
/// follow; otherwise the updates are part of the program, but for those that wait for other ranks.
ProgramBuilder lower_backward(const Job& job, ForwardPass forward, bool split);

/// `source` is the program that reads the weights, and so knows whether they have a copy.
backend::Update make_update(const Job& job, int parameter, backend::TensorId gradient,
                            const backend::Program& source, ProgramBuilder& builder);

/// Clips the sums of the gradients if the job asks for it, and makes the updates that
/// lower_backward() left out.
ProgramBuilder lower_updates(const Job& job, const backend::Program& training, bool split);

/// Moves the weights' averages. It is a program of its own, as an update may outlast its kernel.
ProgramBuilder lower_averages(const Job& job, const backend::Program& training);

}  // namespace rectifier::plan
