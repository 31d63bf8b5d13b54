#include "plan/engine.h"

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "base/error.h"
#include "plan/lowering.h"
#include "plan/norm_folding.h"
#include "plan/plan.h"
#include "plan/store.h"
#include "plan/transfer.h"

namespace rectifier::plan {
namespace {

using backend::Batch;
using backend::Totals;

/// Whether gradients are summed before any update.
bool sums_gradients(const Options& options, int micro_batch) {
  return options.training && (micro_batch < options.batch || options.clip > 0);
}

ProgramBuilder lower_main(const Job& job, int micro_batch) {
  ForwardPass forward = lower_forward(job, micro_batch, job.options.training);
  if (!job.options.training) return std::move(forward.builder);
  return lower_backward(job, std::move(forward), sums_gradients(job.options, micro_batch));
}

/// The fewest images that can pass at once: batch normalisation's groups stay whole.
int least_images(const Job& job) {
  const bool grouped = std::ranges::any_of(job.graph.parameters, [&](const model::Parameter& of) {
    return of.role == model::Role::statistics && learns(of, job.options);
  });
  return grouped ? std::min(job.options.norm_group, job.options.batch) : 1;
}

size_t bytes_needed(const Job& job, int images) {
  const Options& options = job.options;
  // The tensors of the programs that close a step, which the main one does not count.
  const int closing =
      (sums_gradients(options, images) ? (options.optimiser == Optimiser::adamw ? 3 : 2) : 0) +
      (options.training && options.averaging > 0 ? 1 : 0);
  return estimate_bytes(lower_main(job, images).program, options.fuse) +
         closing * sizeof(float) * job.graph.parameter_count();
}

/// The whole batch if it fits, or else the fewest equal parts that do.
int choose_micro_batch(const Job& job) {
  const Options& options = job.options;
  if (options.batch < 1) refuse("--batch must be at least 1, not {}.", options.batch);
  if (options.norm_group < 1) refuse("norm_group must be at least 1, not {}.", options.norm_group);
  const int unit = least_images(job);
  if (options.micro_batch > 0) return std::min(round_up(options.micro_batch, unit), options.batch);
  const size_t budget = job.backend.memory_budget();
  if (bytes_needed(job, options.batch) <= budget) return options.batch;
  if (const size_t least = bytes_needed(job, unit); least > budget) {
    refuse(
        "{} needs {} MB even for {} at a time, and {} has {} MB to give; use a smaller --model, "
        "--width{} or --size.",
        job.graph.name, least >> 20, unit == 1 ? "one image" : fmt::format("{} images", unit),
        job.backend.device(), budget >> 20, unit == 1 ? "" : ", --batch");
  }
  const int units = divide_up(options.batch, unit);
  int fits = 1;
  for (int too_many = units; too_many - fits > 1;) {
    const int middle = fits + (too_many - fits) / 2;
    (bytes_needed(job, middle * unit) <= budget ? fits : too_many) = middle;
  }
  return divide_up(units, divide_up(units, fits)) * unit;
}

std::string slot_name(Slot slot, const std::string& parameter) {
  if (slot == Slot::velocity) return velocity_name(parameter);
  return slot == Slot::squares ? squares_name(parameter) : average_name(parameter);
}

}  // namespace

class Engine::State {
 public:
  State(backend::Backend& device, model::Graph network, model::Normalisation input_normalisation,
        const Options& chosen)
      : backend(device),
        folded(std::move(network), chosen),
        graph(folded.graph()),
        normalisation(std::move(input_normalisation)),
        options(chosen),
        micro_batch(choose_micro_batch(job())),
        store(device),
        main(device, lower_main(job(), micro_batch), options.fuse) {
    if (sums_gradients(options, micro_batch)) {
      closing.emplace_back(device, lower_updates(job(), main.program()), options.fuse);
    }
    if (options.training && options.averaging > 0) {
      closing.emplace_back(device, lower_averages(job(), main.program()), options.fuse);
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
      if (sample.mixed_label < 0 || sample.mixed_label >= graph.classes()) {
        fail("Label {} is not one of the network's {} classes.", sample.mixed_label,
             graph.classes());
      }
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

  Batch batch_of(std::span<const Sample> samples, float rate = 0, int64_t step = 0) const {
    return {.samples = samples,
            .whole_size = static_cast<int>(samples.size()),
            .rate = rate,
            .step = step,
            .weights_version = weights_version,
            .constants_version = constants_version};
  }

  /// An average has a copy in another type wherever the weights do.
  void put(Slot slot, const model::Parameter& parameter, const model::Values& values) {
    const std::string name = slot_name(slot, parameter.name);
    store.put(name, parameter, values);
    const backend::Tensor* copy = find_tensor(main.program(), copy_name(parameter.name));
    if (slot == Slot::average && copy != nullptr)
      store.put(copy_name(name), parameter, values, copy->type);
  }

  Totals totals(bool training) {
    Totals sums;
    store.read(totals_name(training), &sums, sizeof(sums));
    return sums;
  }

  backend::Backend& backend;
  FoldedGraph folded;
  const model::Graph& graph;
  model::Normalisation normalisation;
  Options options;
  int micro_batch;
  Store store;
  std::shared_ptr<std::byte> arena;
  size_t arena_bytes = 0;
  uint64_t weights_version = 0;
  uint64_t constants_version = 0;
  std::map<int, model::Values> frozen;  ///< as they were loaded, since they may be stored folded
  Plan main;
  std::list<Plan> closing;         ///< what runs once after a step's micro-batches
  std::optional<Plan> validation;  ///< a training engine's inference, planned on first use
};

Engine::Engine(backend::Backend& backend, const model::Graph& graph,
               const model::Normalisation& normalisation, const Options& options)
    : state_(std::make_unique<State>(backend, graph, normalisation, options)) {}

Engine::~Engine() = default;

PlanSummary Engine::summary() const {
  const State& state = *state_;
  PlanSummary summary{state.main.steps(), state.micro_batch, state.main.arena_bytes()};
  std::map<std::string, size_t> persistent;
  const auto count = [&](const backend::Program& program) {
    for (backend::TensorId id = 0; id < std::ssize(program.tensors); ++id) {
      if (program.tensors[id].persistent) persistent[program.tensors[id].name] = program.bytes(id);
    }
  };
  count(state.main.program());
  for (const Plan& plan : state.closing) {
    for (StepSummary& step : plan.steps()) summary.steps.push_back(std::move(step));
    count(plan.program());
  }
  for (const auto& [name, bytes] : persistent) summary.persistent_bytes += bytes;
  return summary;
}

void Engine::load_weights(const model::ValueSource& source) {
  State& state = *state_;
  // Borrowed weights bring new addresses.
  if (!state.options.training || !state.frozen.empty()) {
    state.main.unbind();
    if (state.validation) state.validation->unbind();
  }
  for (int index = 0; index < std::ssize(state.graph.parameters); ++index) {
    const model::Parameter& parameter = state.graph.parameters[index];
    if (!learns(parameter, state.options)) {
      if (state.options.training) state.frozen[index] = kept(source(index));
      state.store.supply(state.main.program(), parameter,
                         [&] { return state.folded.values(index, source); });
      continue;
    }
    const model::Values values = source(index);
    state.store.supply(state.main.program(), parameter, [&] { return model::Values(values); });
    // A split step reads only the copy, if there is one.
    if (find_tensor(state.main.program(), parameter.name) == nullptr) {
      state.store.put(parameter.name, parameter, values);
    }
    if (has(Slot::average, index)) state.put(Slot::average, parameter, values);
  }
  const std::vector<float>& mean = state.normalisation.mean;
  state.store.write(mean_name, mean.data(), mean.size() * sizeof(float));
  state.weights_version = fresh_version();
  state.constants_version = fresh_version();
}

bool Engine::has(Slot slot, int parameter) const {
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  const Options& options = state_->options;
  if (!learns(wanted, options)) return false;
  if (slot == Slot::average) return options.averaging > 0;
  return wanted.role != model::Role::statistics &&
         (slot == Slot::velocity || options.optimiser == Optimiser::adamw);
}

void Engine::load(Slot slot, const model::ValueSource& source) {
  for (int index = 0; index < std::ssize(state_->graph.parameters); ++index) {
    if (has(slot, index)) state_->put(slot, state_->graph.parameters[index], source(index));
  }
  state_->weights_version = fresh_version();
}

model::Values Engine::weights(int parameter) const {
  if (!state_->options.training) fail("An engine that does not train keeps no weights to give.");
  if (state_->frozen.contains(parameter)) return state_->frozen.at(parameter);
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  return state_->store.get(wanted.name, wanted);
}

model::Values Engine::values(Slot slot, int parameter) const {
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  if (!has(slot, parameter)) fail("The engine has no {}.", slot_name(slot, wanted.name));
  return state_->store.get(slot_name(slot, wanted.name), wanted);
}

model::Values Engine::predicting_weights(int parameter) const {
  return has(Slot::average, parameter) ? values(Slot::average, parameter) : weights(parameter);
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
  Batch batch = state.batch_of(samples, rate, step);
  for (int start = 0; start < count; start += state.micro_batch) {
    batch.samples = samples.subspan(start, std::min(state.micro_batch, count - start));
    batch.first = start == 0;
    state.ready(state.main).run(batch);
  }
  batch.samples = {};
  for (Plan& plan : state.closing) state.ready(plan).run(batch);
  state.weights_version = fresh_version();
}

Totals Engine::training_totals() const { return state_->totals(true); }

void Engine::set_training_totals(const Totals& totals) {
  state_->store.write(totals_name(true), &totals, sizeof(totals));
}

Totals Engine::predict(std::span<const Sample> samples, std::span<float> probabilities,
                       std::span<float> features) {
  State& state = *state_;
  const auto classes = static_cast<size_t>(state.graph.classes());
  if (probabilities.size() != samples.size() * classes) {
    fail("{} images need room for {} probabilities each.", samples.size(), classes);
  }
  const auto width = static_cast<size_t>(state.graph.features());
  if (!features.empty() && features.size() != samples.size() * width) {
    fail("{} images need room for {} features each.", samples.size(), width);
  }
  state.check(samples, false);
  Plan& plan = state.inference();
  const Totals zero;
  state.store.write(totals_name(false), &zero, sizeof(zero));
  for (size_t start = 0; start < samples.size(); start += state.micro_batch) {
    const auto part =
        samples.subspan(start, std::min<size_t>(state.micro_batch, samples.size() - start));
    plan.run(state.batch_of(part));
    state.store.read(probabilities_name, &probabilities[start * classes],
                     part.size() * classes * sizeof(float));
    if (features.empty()) continue;
    download_as(state.backend, state.store.address(features_name, 0),
                state.backend.activation_type(),
                features.subspan(start * width, part.size() * width));
  }
  return state.totals(false);
}

PlanSummary Engine::profile(std::span<const Sample> samples, float rate) {
  State& state = *state_;
  samples = samples.first(std::min<size_t>(samples.size(), state.micro_batch));
  state.check(samples, state.options.training);
  Batch batch = state.batch_of(samples, rate);
  std::vector<double> seconds = state.ready(state.main).time_steps(batch);
  batch.samples = {};
  for (Plan& plan : state.closing) {
    std::ranges::copy(state.ready(plan).time_steps(batch), std::back_inserter(seconds));
  }
  if (state.options.training) state.weights_version = fresh_version();

  PlanSummary result = summary();
  for (size_t step = 0; step < seconds.size(); ++step) result.steps[step].seconds = seconds[step];
  return result;
}

}  // namespace rectifier::plan
