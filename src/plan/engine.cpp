#include "plan/engine.h"

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "base/error.h"
#include "plan/fetching.h"
#include "plan/micro_batch.h"
#include "plan/norm_folding.h"
#include "plan/plan.h"
#include "plan/store.h"
#include "plan/transfer.h"
#include "plan/turns.h"
#include "plan/weight_keeper.h"

namespace rectifier::plan {
namespace {

using backend::Batch;
using backend::Totals;

Options checked(const Options& options) {
  if (options.batch < 1) refuse("--batch must be at least 1, not {}.", options.batch);
  if (options.norm_group < 1) refuse("norm_group must be at least 1, not {}.", options.norm_group);
  return options;
}

std::unique_ptr<const Part> own_part(const model::Graph& graph, const Options& options) {
  if (options.ranks == nullptr) return nullptr;
  return std::make_unique<Part>(
      part_of(graph, options, options.ranks->index(), options.ranks->count()));
}

std::vector<const backend::SumGradients*> buckets(const Plan& plan) {
  std::vector<const backend::SumGradients*> found;
  for (const backend::Operation& operation : plan.program().operations) {
    if (const auto* op = std::get_if<backend::SumGradients>(&operation)) found.push_back(op);
  }
  return found;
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
        options(checked(chosen)),
        part(own_part(graph, options)),
        slots(part ? part->slots : std::vector{Range{0, options.batch}}),
        rank(part ? part->rank : 0),
        crew(part ? std::make_unique<Crew>(device, *options.ranks) : nullptr),
        micro_batch(choose_micro_batch(job(), least_images(graph, options))),
        store(device),
        main(device, lower_main(job(), micro_batch), options.fuse, crew.get()) {
    const bool split = sums_gradients(job(), micro_batch);
    if (split || (part && options.training)) {
      closing.emplace_back(device, lower_updates(job(), main.program(), split), options.fuse,
                           crew.get());
    }
    if (options.training && options.averaging > 0) {
      closing.emplace_back(device, lower_averages(job(), main.program()), options.fuse);
    }
  }

  /// The plans wait for the device as they go, which may be waiting for a rank that has failed.
  ~State() { crew.reset(); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  /// What this rank has of the graph.
  const model::Graph& own_graph() const { return part ? part->graph : graph; }
  Job job() const {
    return {.backend = backend,
            .graph = own_graph(),
            .normalisation = normalisation,
            .options = options,
            .part = part.get()};
  }

  /// Plans take turns, so they share the arena unless a later one needs more.
  Plan& ready(Plan& plan) {
    if (weights_version == 0) fail("The engine has no weights; call load_weights first.");
    if (plan.bound()) return plan;
    if (!arena || plan.arena_bytes() > arena_bytes) {
      arena_bytes = std::max<size_t>(plan.arena_bytes(), 1);
      arena = backend.allocate(arena_bytes);
    }
    for (const auto* bucket : buckets(plan)) {
      if (!store.has(plan.program().tensors[bucket->gradients.front()].name)) {
        store.pack(plan.program(), bucket->gradients);
      }
    }
    plan.bind(store, arena);
    return plan;
  }

  Plan& inference() {
    if (!options.training) return ready(main);
    ready(main);
    if (!validation) {
      validation.emplace(backend, lower_forward(job(), micro_batch, false).builder, options.fuse,
                         crew.get());
    }
    return ready(*validation);
  }

  void check(std::span<const Sample> samples, bool labelled) const {
    const Shape input = graph.input_shape();
    const bool mean_image = normalisation.mean_height * normalisation.mean_width > 1;
    for (const Sample& sample : samples) {
      if (sample.pixels == nullptr && part) continue;  // another rank's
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

  /// Calls `run(own, whole, turns)` for each micro-batch of a batch.
  template <class Run>
  void take_turns(const Batch& batch, const Run& run) {
    for (Turns turns(batch.samples, slots, rank, micro_batch); turns.next();) {
      if (crew) crew->begin_turn(turns.images(), turns.last());
      Batch own = batch;
      own.samples = turns.own();
      own.first = turns.first();
      Batch whole = own;
      whole.samples = turns.whole();
      run(own, whole, turns);
    }
  }

  /// A rank without images adds nothing to the sums.
  void clear_buckets() {
    const Plan& plan = ready(main);
    for (const auto* bucket : buckets(plan)) {
      for (const backend::TensorId gradient : bucket->gradients) {
        const auto count = static_cast<int>(plan.program().elements(gradient, 1));
        backend.assemble(ElementType::f32, 1, {plan.address(gradient), count, {0, 1}, {0, count}},
                         {});
      }
    }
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
  std::unique_ptr<const Part> part;  ///< among ranks, like `crew`
  std::vector<Range> slots;          ///< by rank
  int rank;
  std::unique_ptr<Crew> crew;  ///< takes its memory before the micro-batch is fitted
  int micro_batch;
  Store store;
  std::shared_ptr<std::byte> arena;
  size_t arena_bytes = 0;
  uint64_t weights_version = 0;
  uint64_t constants_version = 0;
  Plan main;
  WeightKeeper keeper{store, folded, part.get(), options, main.program()};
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

Range Engine::own_slots() const { return state_->slots[state_->rank]; }

Range Engine::read_slots() const { return state_->part ? state_->part->read_slots() : own_slots(); }

int64_t Engine::bytes_sent() const { return state_->crew ? state_->crew->bytes_sent() : 0; }

void Engine::load_weights(const model::ValueSource& source) {
  State& state = *state_;
  if (state.keeper.borrows()) {
    state.main.unbind();
    if (state.validation) state.validation->unbind();
  }
  state.keeper.load_weights(source);
  const std::vector<float>& mean = state.normalisation.mean;
  state.store.write(mean_name, mean.data(), mean.size() * sizeof(float));
  state.weights_version = fresh_version();
  state.constants_version = fresh_version();
}

void Engine::replace(int parameter, const model::Values& values) {
  state_->keeper.replace(parameter, values);
  state_->weights_version = fresh_version();
}

void Engine::on_first_rank(FunctionRef<void()> work) const {
  if (!state_->part) return work();
  serve_first_rank(*state_->options.ranks, *state_->part, state_->store, work);
}

bool Engine::has(Slot slot, int parameter) const { return state_->keeper.has(slot, parameter); }

void Engine::load(Slot slot, const model::ValueSource& source) {
  state_->keeper.load(slot, source);
  state_->weights_version = fresh_version();
}

model::Values Engine::weights(int parameter) const { return state_->keeper.weights(parameter); }

model::Values Engine::values(Slot slot, int parameter) const {
  return state_->keeper.values(slot, parameter);
}

model::Values Engine::predicting_weights(int parameter) const {
  return has(Slot::average, parameter) ? values(Slot::average, parameter) : weights(parameter);
}

model::Values Engine::gradients(int parameter) const { return state_->keeper.gradients(parameter); }

void Engine::train(std::span<const Sample> samples, float rate, int64_t step) {
  State& state = *state_;
  const auto count = static_cast<int>(samples.size());
  if (!state.options.training || count < 1 || count > state.options.batch) {
    fail("The engine was not planned to train on {} images at once.", count);
  }
  state.check(samples, true);
  Batch batch = state.batch_of(samples, rate, step);
  if (own_slots().empty() || own_slots().begin >= count) state.clear_buckets();
  state.take_turns(batch, [&](const Batch& own, const Batch& whole, const Turns& /*turns*/) {
    state.ready(state.main).run(own, whole);
  });
  if (state.crew) state.crew->finish_sums();
  batch.samples = {};
  for (Plan& plan : state.closing) state.ready(plan).run(batch);
  state.weights_version = fresh_version();
}

Totals Engine::training_totals() const {
  const Totals own = state_->totals(true);
  if (!state_->part) return own;
  Totals sums;
  for (const Totals& more : state_->options.ranks->each(own)) {
    sums.images += more.images;
    sums.loss += more.loss;
    sums.top1_errors += more.top1_errors;
    sums.top5_errors += more.top5_errors;
    if (more.first_bad_step > 0 &&
        (sums.first_bad_step == 0 || more.first_bad_step < sums.first_bad_step)) {
      sums.first_bad_step = more.first_bad_step;
    }
  }
  return sums;
}

void Engine::set_training_totals(const Totals& totals) {
  const Totals own = state_->rank == 0 ? totals : Totals{};
  state_->store.write(totals_name(true), &own, sizeof(own));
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
  const auto batch = static_cast<size_t>(state.options.batch);
  for (size_t start = 0; start < samples.size(); start += batch) {
    const auto run = [&](const Batch& own, const Batch& whole, const Turns& turns) {
      plan.run(own, whole);
      const size_t first = start + turns.own_slots().begin;
      const size_t count = own.samples.size();
      if (count == 0) return;
      state.store.read(probabilities_name, &probabilities[first * classes],
                       count * classes * sizeof(float));
      if (features.empty()) return;
      download_as(state.backend, state.store.address(features_name, 0),
                  state.backend.activation_type(), features.subspan(first * width, count * width));
    };
    state.take_turns(
        state.batch_of(samples.subspan(start, std::min(batch, samples.size() - start))), run);
  }
  return state.totals(false);
}

PlanSummary Engine::profile(std::span<const Sample> samples, float rate) {
  State& state = *state_;
  state.check(samples, state.options.training);
  Batch batch = state.batch_of(samples, rate);
  std::vector<double> seconds;
  state.take_turns(batch, [&](const Batch& own, const Batch& whole, const Turns& turns) {
    if (turns.first()) seconds = state.ready(state.main).time_steps(own, whole);
  });
  if (state.crew) state.crew->finish_sums();
  batch.samples = {};
  for (Plan& plan : state.closing) {
    std::ranges::copy(state.ready(plan).time_steps(batch, batch), std::back_inserter(seconds));
  }
  if (state.options.training) state.weights_version = fresh_version();

  PlanSummary result = summary();
  for (size_t step = 0; step < seconds.size(); ++step) result.steps[step].seconds = seconds[step];
  return result;
}

}  // namespace rectifier::plan
