#include "plan/conformance.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backend/reference/reference.h"
#include "plan/engine.h"
#include "plan/kernel_check.h"
#include "plan/sliding.h"
#include "plan/synthetic.h"

namespace rectifier::plan {
namespace {

using backend::Backend;
using backend::Operation;
using backend::Program;

/// Passes everything on to a back end, but checks each kernel as it runs.
class CheckedBackend final : public Backend {
 public:
  explicit CheckedBackend(Backend& inner) : inner_(inner) {}

  std::vector<Comparison> comparisons;

  std::unique_ptr<backend::Kernel> make_kernel(const Program& program,
                                               std::span<const Operation> operations) override {
    auto kernel = inner_.make_kernel(program, operations);
    operations_[kernel.get()] = operations.first(kernel->operation_count());
    return kernel;
  }

  std::unique_ptr<backend::Executable> link(const Program& program,
                                            std::vector<backend::Launch> launches) override {
    return std::make_unique<Checked>(*this, program, std::move(launches));
  }

  std::string device() const override { return inner_.device(); }
  std::string description() const override { return inner_.description(); }
  backend::Precision precision() const override { return inner_.precision(); }
  ElementType activation_type() const override { return inner_.activation_type(); }
  ElementType weight_type(const backend::Product& product, bool training) const override {
    return inner_.weight_type(product, training);
  }
  backend::InputForm input_form(const backend::Product& first) const override {
    return inner_.input_form(first);
  }
  size_t memory_budget() const override { return inner_.memory_budget(); }
  bool shares_host_memory() const override { return inner_.shares_host_memory(); }
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return inner_.allocate(bytes); }
  void upload(void* device_memory, const void* host_memory, size_t bytes) override {
    inner_.upload(device_memory, host_memory, bytes);
  }
  void download(void* host_memory, const void* device_memory, size_t bytes) override {
    inner_.download(host_memory, device_memory, bytes);
  }
  void synchronize() override { inner_.synchronize(); }

 private:
  class Checked final : public backend::Executable {
   public:
    Checked(CheckedBackend& owner, const Program& program, std::vector<backend::Launch> launches)
        : owner_(owner), program_(program), launches_(std::move(launches)) {}

    void run(const backend::Batch& batch) override {
      for (const backend::Launch& launch : launches_) {
        std::ranges::move(check_launch(owner_.inner_, program_,
                                       owner_.operations_.at(launch.kernel), launch, batch),
                          std::back_inserter(owner_.comparisons));
      }
    }

   private:
    CheckedBackend& owner_;
    const Program& program_;
    std::vector<backend::Launch> launches_;
  };

  Backend& inner_;
  std::map<const backend::Kernel*, std::span<const Operation>> operations_;
};

struct Outcome {
  std::string name;
  std::vector<double> values;
};

/// Trains for `steps` if the case trains, then predicts.
std::vector<Outcome> run_case(Backend& backend, const Case& test, int steps, float rate,
                              int seed = 0) {
  const model::Graph& graph = test.graph;
  const model::ValueSource start = varied_weights(graph);
  std::vector<float> probabilities(static_cast<size_t>(test.images) * graph.classes());
  if (test.slides) {
    SlidingEngine(backend, graph, varied_normalisation(graph), start)
        .predict(VariedSamples(graph, test.images).samples(), Windows::all, probabilities);
    return {{"probabilities", {probabilities.begin(), probabilities.end()}}};
  }
  Engine engine(backend, graph, varied_normalisation(graph), test.options);
  engine.load_weights(start);

  std::vector<Outcome> outcomes;
  if (test.options.training) {
    engine.load(Slot::velocity, [&](int index) {
      const model::Values weights = varied_weights(graph, 1)(index);
      std::vector<float> small(weights.numbers.begin(), weights.numbers.end());
      for (float& value : small) value *= 0.01F * rate;
      return model::Values::own(std::move(small));
    });
    for (int step = 0; step < steps; ++step) {
      engine.train(VariedSamples(graph, test.images, seed + step, test.options.label_smoothing > 0)
                       .samples(),
                   rate, step);
    }
    outcomes.push_back({"loss", {engine.training_totals().loss}});
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      if (!engine.has(Slot::velocity, index)) continue;
      const model::Values velocity = engine.values(Slot::velocity, index);
      outcomes.push_back({graph.parameters[index].name + " change",
                          {velocity.numbers.begin(), velocity.numbers.end()}});
    }
  }
  if (!test.options.training || steps > 1) {
    engine.predict(VariedSamples(graph, test.images, steps).samples(), probabilities);
    outcomes.push_back({"probabilities", {probabilities.begin(), probabilities.end()}});
  }
  return outcomes;
}

std::vector<Comparison> compare_steps(Backend& backend, const Case& test, int seed) {
  constexpr int steps = 2;
  constexpr float rate = 0.0003F;
  const auto expected = run_case(*backend::reference::make_backend(), test, steps, rate, seed);
  const auto actual = run_case(backend, test, steps, rate, seed);

  // Rounding sends a few units to the other side of a kink or a maximum. Each such unit changes
  // gradients by far more than the rounding itself, and a sum of few terms without bound. So
  // mixed precision is not judged by its worst element here; compare_kernels does that.
  const bool mixed = backend.precision() == backend::Precision::mixed;
  std::vector<Comparison> comparisons;
  for (size_t index = 0; index < expected.size(); ++index) {
    const auto& [name, values] = expected[index];
    const bool gradient = name.ends_with(" change");
    if (gradient && mixed && values.size() < 8) continue;
    const double tolerance = gradient ? (mixed ? 0.5 : 0.02) : (mixed ? 0.1 : 0.001);
    const auto measure = mixed ? relative_distance : relative_error;
    comparisons.push_back(
        {"whole steps", backend.device(), name, measure(actual[index].values, values), tolerance});
  }
  return comparisons;
}

}  // namespace

std::vector<Comparison> compare_kernels(Backend& backend, const Case& test) {
  CheckedBackend checked(backend);
  run_case(checked, test, 1, 0.5F);
  return std::move(checked.comparisons);
}

std::vector<Comparison> compare_training(Backend& backend, const Case& test) {
  // One unit that lands on the other side of a kink can fail a draw of the images, but only a fault
  // fails them all.
  constexpr int draws = 3;
  std::vector<Comparison> comparisons;
  for (int draw = 0; draw < draws; ++draw) {
    comparisons = compare_steps(backend, test, 10 * draw);
    if (std::ranges::all_of(comparisons, &Comparison::passed)) break;
  }
  return comparisons;
}

}  // namespace rectifier::plan
