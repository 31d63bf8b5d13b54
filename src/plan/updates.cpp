#include <algorithm>
#include <optional>
#include <utility>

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

/// Gives every rank a vector whose norm is that of all the gradients that are split by channel, of
/// which this rank has `own`. Nothing if there are none.
std::optional<TensorId> share_norms(const Part& part, std::vector<TensorId> own,
                                    ProgramBuilder& builder) {
  const auto ranks = static_cast<int>(part.slots.size());
  if (std::ranges::all_of(part.rows, &std::vector<Range>::empty)) return {};
  std::vector<Range> places;
  for (int rank = 0; rank < ranks; ++rank) places.push_back({rank, rank + 1});
  const std::vector<Range> all(ranks, Range{0, ranks});
  const backend::Exchange exchange{.from = {true, places, places},
                                   .to = {true, all, all},
                                   .input = builder.persistent("own norm", ElementType::f32, 1),
                                   .output = builder.temporary("norms", ElementType::f32, ranks)};
  // Without gradients the norm stays 0.
  if (!own.empty()) builder.emit("all", backend::Clip{0, std::move(own), exchange.input});
  builder.emit("all", exchange);
  return exchange.output;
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

ProgramBuilder lower_updates(const Job& job, const backend::Program& training, bool split) {
  ProgramBuilder builder;
  builder.program.training = true;
  backend::Clip clip{.limit = job.options.clip};
  if (clip.limit > 0) clip.factor = builder.temporary("clip factor", ElementType::f32, 1);
  std::vector<backend::Update> updates;
  std::vector<TensorId> split_by_channel;
  for (int index = 0; index < std::ssize(job.graph.parameters); ++index) {
    const model::Parameter& parameter = job.graph.parameters[index];
    if (!learns(parameter, job.options) || !(split || job.sums_over_ranks(index))) continue;
    const TensorId sum =
        builder.persistent(gradient_name(parameter.name), ElementType::f32, parameter.elements());
    updates.push_back(make_update(job, index, sum, training, builder));
    if (parameter.role == Role::statistics) continue;
    updates.back().clip_factor = clip.factor;
    const bool has_all = job.part == nullptr || job.part->replicated(index);
    (has_all ? clip.gradients : split_by_channel).push_back(sum);
  }
  if (clip.limit > 0 && job.part != nullptr) {
    if (const auto norms = share_norms(*job.part, std::move(split_by_channel), builder)) {
      clip.gradients.push_back(*norms);
    }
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
