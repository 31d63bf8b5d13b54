#include "plan/engine.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "plan/lowering.h"
#include "plan/plan.h"
#include "plan/store.h"

namespace rectifier::plan {
namespace {

using backend::Batch;
using backend::Totals;

ProgramBuilder lower_main(const Job& job, int micro_batch) {
  if (job.options.training)
    return lower_training(job, micro_batch, micro_batch < job.options.batch);
  return lower_forward(job, micro_batch, false).builder;
}

/// The whole batch if it fits, or else the fewest equal parts that do.
int choose_micro_batch(const Job& job) {
  const Options& options = job.options;
  if (options.batch < 1) refuse("--batch must be at least 1, not {}.", options.batch);
  if (options.micro_batch > 0) return std::min(options.micro_batch, options.batch);
  const size_t budget = job.backend.memory_budget();
  const auto bytes = [&](int images) {
    const backend::Program program = lower_main(job, images).program;
    // A split batch also keeps every gradient, which the program counts, and the optimiser's
    // state, which it does not.
    const bool split = options.training && images < options.batch;
    return estimate_bytes(program, options.fuse) +
           (split ? 2 * sizeof(float) * job.graph.parameter_count() : 0);
  };
  if (bytes(options.batch) <= budget) return options.batch;
  if (bytes(1) > budget) {
    refuse(
        "{} needs {} MB even for one image at a time, and {} has {} MB to give; use a smaller "
        "--model, --width or --size.",
        job.graph.name, bytes(1) >> 20, job.backend.device(), budget >> 20);
  }
  int fits = 1;
  for (int too_many = options.batch; too_many - fits > 1;) {
    const int middle = fits + (too_many - fits) / 2;
    (bytes(middle) <= budget ? fits : too_many) = middle;
  }
  return divide_up(options.batch, divide_up(options.batch, fits));
}

}  // namespace

class Engine::State {
 public:
  State(backend::Backend& device, model::Graph network, model::Normalisation input_normalisation,
        const Options& chosen)
      : backend(device),
        graph(std::move(network)),
        normalisation(std::move(input_normalisation)),
        options(chosen),
        micro_batch(choose_micro_batch(job())),
        store(device),
        main(device, lower_main(job(), micro_batch), options.fuse) {
    if (options.training && micro_batch < options.batch) {
      updates.emplace(device, lower_updates(job(), main.program()), options.fuse);
    }
  }

  Job job() const { return {backend, graph, normalisation, options}; }

  /// Plans take turns, so they share the arena unless a later one needs more.
  Plan& ready(Plan& plan) {
    if (weights_version == 0) fail("The engine has no weights; call load_weights first.");
    if (plan.bound()) return plan;
    if (!arena || plan.arena_bytes() > arena_bytes) {
      arena_bytes = std::max<size_t>(plan.arena_bytes(), 1);
      arena = backend.allocate(arena_bytes);
    }
    plan.bind(store, arena);
    return plan;
  }

  Plan& inference() {
    if (!options.training) return ready(main);
    ready(main);
    if (!validation) {
      validation.emplace(backend, lower_forward(job(), micro_batch, false).builder, options.fuse);
    }
    return ready(*validation);
  }

  void check(std::span<const Sample> samples, bool labelled) const {
    const Shape input = graph.input_shape();
    const bool mean_image = normalisation.mean_height * normalisation.mean_width > 1;
    for (const Sample& sample : samples) {
      if (sample.label >= graph.classes() || (labelled && sample.label < 0)) {
        fail("Label {} is not one of the network's {} classes.", sample.label, graph.classes());
      }
      if (mean_image && (std::min(sample.mean_top, sample.mean_left) < 0 ||
                         sample.mean_top + input.height > normalisation.mean_height ||
                         sample.mean_left + input.width > normalisation.mean_width)) {
        fail("A sample's crop lies outside the mean image.");
      }
    }
  }

  Totals totals(bool training) {
    Totals sums;
    store.read(totals_name(training), &sums, sizeof(sums));
    return sums;
  }

  backend::Backend& backend;
  model::Graph graph;
  model::Normalisation normalisation;
  Options options;
  int micro_batch;
  Store store;
  std::shared_ptr<std::byte> arena;
  size_t arena_bytes = 0;
  uint64_t weights_version = 0;
  Plan main;
  std::optional<Plan> updates;     ///< only if the batch is split
  std::optional<Plan> validation;  ///< a training engine's inference, planned on first use
};

Engine::Engine(backend::Backend& backend, const model::Graph& graph,
               const model::Normalisation& normalisation, const Options& options)
    : state_(std::make_unique<State>(backend, graph, normalisation, options)) {}

Engine::~Engine() = default;

PlanSummary Engine::summary() const {
  const State& state = *state_;
  PlanSummary summary{state.main.steps(), state.micro_batch, state.main.arena_bytes(),
                      persistent_bytes(state.main.program())};
  if (state.updates) {
    for (StepSummary& step : state.updates->steps()) summary.steps.push_back(std::move(step));
    summary.persistent_bytes =
        std::max(summary.persistent_bytes, persistent_bytes(state.updates->program()));
  }
  return summary;
}

void Engine::load_weights(const model::ValueSource& source) {
  State& state = *state_;
  const auto& tensors = state.main.program().tensors;
  const auto find = [&](const std::string& name) {
    return std::ranges::find(tensors, name, &backend::Tensor::name);
  };
  // Borrowed weights bring new addresses.
  if (!state.options.training) state.main.unbind();
  for (int index = 0; index < std::ssize(state.graph.parameters); ++index) {
    const model::Parameter& parameter = state.graph.parameters[index];
    const model::Values values = source(index);
    if (const auto copy = find(copy_name(parameter.name)); copy != tensors.end()) {
      state.store.put(copy->name, parameter, values, copy->type);
    }
    if (state.options.training) {
      state.store.put(parameter.name, parameter, values);
    } else {
      state.store.borrow(parameter.name, parameter, values);
    }
  }
  const std::vector<float>& mean = state.normalisation.mean;
  state.store.write(mean_name, mean.data(), mean.size() * sizeof(float));
  ++state.weights_version;
}

void Engine::load_velocities(const model::ValueSource& source) {
  for (int index = 0; index < std::ssize(state_->graph.parameters); ++index) {
    const model::Parameter& parameter = state_->graph.parameters[index];
    state_->store.put(velocity_name(parameter.name), parameter, source(index));
  }
}

model::Values Engine::weights(int parameter) const {
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  return state_->store.get(wanted.name, wanted);
}

model::Values Engine::velocities(int parameter) const {
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  return state_->store.get(velocity_name(wanted.name), wanted);
}

model::Values Engine::gradients(int parameter) const {
  if (!state_->options.keep_gradients) fail("The engine was not asked to keep its gradients.");
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  return state_->store.get(gradient_name(wanted.name), wanted);
}

void Engine::train(std::span<const Sample> samples, float rate, int64_t step) {
  State& state = *state_;
  const auto count = static_cast<int>(samples.size());
  if (!state.options.training || count < 1 || count > state.options.batch) {
    fail("The engine was not planned to train on {} images at once.", count);
  }
  state.check(samples, true);
  Batch batch{.whole_size = count, .rate = rate, .step = step};
  batch.weights_version = state.weights_version;
  for (int start = 0; start < count; start += state.micro_batch) {
    batch.samples = samples.subspan(start, std::min(state.micro_batch, count - start));
    batch.first = start == 0;
    state.ready(state.main).run(batch);
  }
  batch.samples = {};
  if (state.updates) state.ready(*state.updates).run(batch);
  ++state.weights_version;
}

Totals Engine::training_totals() const { return state_->totals(true); }

void Engine::set_training_totals(const Totals& totals) {
  state_->store.write(totals_name(true), &totals, sizeof(totals));
}

Totals Engine::predict(std::span<const Sample> samples, std::span<float> probabilities) {
  State& state = *state_;
  const auto classes = static_cast<size_t>(state.graph.classes());
  if (probabilities.size() != samples.size() * classes) {
    fail("{} images need room for {} probabilities each.", samples.size(), classes);
  }
  state.check(samples, false);
  Plan& plan = state.inference();
  const Totals zero;
  state.store.write(totals_name(false), &zero, sizeof(zero));
  for (size_t start = 0; start < samples.size(); start += state.micro_batch) {
    const auto part =
        samples.subspan(start, std::min<size_t>(state.micro_batch, samples.size() - start));
    plan.run({.samples = part,
              .whole_size = static_cast<int>(part.size()),
              .weights_version = state.weights_version});
    state.store.read(probabilities_name, &probabilities[start * classes],
                     part.size() * classes * sizeof(float));
  }
  return state.totals(false);
}

PlanSummary Engine::profile(std::span<const Sample> samples, float rate) {
  State& state = *state_;
  samples = samples.first(std::min<size_t>(samples.size(), state.micro_batch));
  state.check(samples, state.options.training);
  Batch batch{.samples = samples,
              .whole_size = static_cast<int>(samples.size()),
              .rate = rate,
              .weights_version = state.weights_version};
  std::vector<double> seconds = state.ready(state.main).time_steps(batch);
  if (state.updates) {
    batch.samples = {};
    std::ranges::copy(state.ready(*state.updates).time_steps(batch), std::back_inserter(seconds));
  }
  if (state.options.training) ++state.weights_version;

  PlanSummary result = summary();
  for (size_t step = 0; step < seconds.size(); ++step) result.steps[step].seconds = seconds[step];
  return result;
}

}  // namespace rectifier::plan
