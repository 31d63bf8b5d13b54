#pragma once

#include <map>

#include "backend/backend.h"
#include "model/graph.h"
#include "model/preprocessing.h"
#include "plan/builder.h"
#include "plan/options.h"

// From a graph to programs.
namespace rectifier::plan {

struct Job {
  const backend::Backend& backend;
  const model::Graph& graph;
  const model::Normalisation& normalisation;
  const Options& options;
};

/// A forward program, and the index in Graph::parameters of each tensor that stands for one.
struct ForwardPass {
  ProgramBuilder builder;
  std::map<backend::TensorId, int> parameters;
};

/// Ends in the Softmax, which in training also gives the first gradient.
ForwardPass lower_forward(const Job& job, int batch, bool training);

/// Forward and backward. With `split`, gradients are added to their sums and lower_updates() must
/// follow; otherwise the updates are part of the program.
ProgramBuilder lower_training(const Job& job, int batch, bool split);

/// Updates every parameter from the sum of its gradients.
ProgramBuilder lower_updates(const Job& job, const backend::Program& training);

}  // namespace rectifier::plan
