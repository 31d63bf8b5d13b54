#include <algorithm>

#include "plan/lowering.h"

namespace rectifier::plan {
namespace {

using backend::Rule;
using backend::TensorId;
using model::Role;

float momentum_of_statistic(const model::Graph& graph, int parameter) {
  const auto node = std::ranges::find_if(graph.nodes, [&](const model::Node& candidate) {
    return std::ranges::count(candidate.parameters, parameter) > 0;
  });
  return 1 - std::get<model::BatchNorm>(node->layer).momentum;
}

/// The copy of `name`, if `source` reads a copy of the parameter.
TensorId copy_of(const std::string& name, const model::Parameter& parameter,
                 const backend::Program& source, ProgramBuilder& builder) {
  const backend::Tensor* read = find_tensor(source, copy_name(parameter.name));
  if (read == nullptr) return backend::no_tensor;
  return builder.persistent(copy_name(name), read->type, parameter.elements());
}

}  // namespace

backend::Update make_update(const Job& job, int parameter, TensorId gradient,
                            const backend::Program& source, ProgramBuilder& builder) {
  const Options& options = job.options;
  const model::Parameter& of = job.graph.parameters[parameter];
  const auto state = [&](const std::string& name) {
    return builder.persistent(name, ElementType::f32, of.elements());
  };
  if (of.role == Role::statistics) {
    return {.momentum = momentum_of_statistic(job.graph, parameter),
            .gradient = gradient,
            .weights = state(of.name),
            .rule = Rule::follow};
  }
  const bool decays = of.role == Role::weights || (of.role != Role::slopes && options.decay_biases);
  backend::Update update{.momentum = options.momentum,
                         .decay = decays ? of.decay.value_or(options.weight_decay) : 0,
                         .rate_factor = of.rate_factor,
                         .gradient = gradient,
                         .velocity = state(velocity_name(of.name)),
                         .weights = state(of.name),
                         .copy = copy_of(of.name, of, source, builder)};
  if (options.optimiser == Optimiser::nesterov) update.rule = Rule::nesterov;
  if (options.optimiser == Optimiser::adamw) {
    update.rule = Rule::adamw;
    update.square_momentum = options.square_momentum;
    update.epsilon = options.epsilon;
    update.squares = state(squares_name(of.name));
  }
  return update;
}

ProgramBuilder lower_updates(const Job& job, const backend::Program& training) {
  ProgramBuilder builder;
  builder.program.training = true;
  backend::Clip clip{.limit = job.options.clip};
  if (clip.limit > 0) clip.factor = builder.temporary("clip factor", ElementType::f32, 1);
  std::vector<backend::Update> updates;
  for (int index = 0; index < std::ssize(job.graph.parameters); ++index) {
    const model::Parameter& parameter = job.graph.parameters[index];
    if (!learns(parameter, job.options)) continue;
    const TensorId sum =
        builder.persistent(gradient_name(parameter.name), ElementType::f32, parameter.elements());
    updates.push_back(make_update(job, index, sum, training, builder));
    if (parameter.role == Role::statistics) continue;
    updates.back().clip_factor = clip.factor;
    clip.gradients.push_back(sum);
  }
  if (clip.limit > 0) builder.emit("all", clip);
  for (const backend::Update& update : updates) builder.emit("all", update);
  return builder;
}

ProgramBuilder lower_averages(const Job& job, const backend::Program& training) {
  ProgramBuilder builder;
  builder.program.training = true;
  for (const model::Parameter& parameter : job.graph.parameters) {
    if (!learns(parameter, job.options)) continue;
    const std::string average = average_name(parameter.name);
    builder.emit(
        "all",
        backend::Update{
            .momentum = job.options.averaging,
            .gradient = builder.persistent(parameter.name, ElementType::f32, parameter.elements()),
            .weights = builder.persistent(average, ElementType::f32, parameter.elements()),
            .copy = copy_of(average, parameter, training, builder),
            .rule = Rule::average});
  }
  return builder;
}

}  // namespace rectifier::plan
