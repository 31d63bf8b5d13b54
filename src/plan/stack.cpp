#include "plan/stack.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "plan/lowering.h"
#include "plan/plan.h"
#include "plan/transfer.h"

namespace rectifier::plan {

class Stack::State {
 public:
  State(backend::Backend& device, model::Graph network, const Options& chosen, bool input_gradient)
      : backend(device),
        graph(std::move(network)),
        options(chosen),
        samples(options.batch),
        store(device),
        plan(device, lower(input_gradient), options.fuse) {}

  /// A device may run the whole batch however few rows it is given, so the others are zeroed.
  void write(const std::string& name, std::span<const float> values, int64_t width) {
    const ElementType type = backend.activation_type();
    auto* memory = static_cast<std::byte*>(store.address(name, 0));
    upload_as(backend, values, type, memory);
    upload_as(backend, std::vector<float>(options.batch * width - values.size()), type,
              memory + values.size() * size_of(type));
  }

  void read(const std::string& name, std::span<float> values) {
    const backend::Tensor* tensor = find_tensor(plan.program(), name);
    if (tensor == nullptr || std::ssize(values) != batch.size() * tensor->elements) {
      fail("The stack has no {} of {} numbers.", name, values.size());
    }
    download_as(backend, store.address(name, 0), tensor->type, values);
  }

  backend::Backend& backend;
  model::Graph graph;
  Options options;
  std::vector<Sample> samples;  ///< without pixels
  backend::Batch batch{.weights_version = fresh_version(), .constants_version = fresh_version()};
  uint64_t updates = 0;
  size_t forward_operations = 0;
  Store store;
  Plan plan;
  std::unique_ptr<backend::Executable> forward;
  std::unique_ptr<backend::Executable> backward;

 private:
  ProgramBuilder lower(bool input_gradient) {
    const model::Normalisation unused;
    const Job job{backend,         graph,        unused, options,
                  Source::vectors, Sink::vector, 0,      input_gradient};
    ForwardPass pass = lower_forward(job, options.batch, options.training);
    forward_operations = pass.builder.program.operations.size();
    return options.training ? lower_backward(job, std::move(pass), false) : std::move(pass.builder);
  }
};

Stack::Stack(backend::Backend& backend, const model::Graph& graph,
             const model::ValueSource& weights, const Options& options, bool input_gradient)
    : state_(std::make_unique<State>(backend, graph, options, input_gradient)) {
  State& state = *state_;
  const backend::Program& program = state.plan.program();
  for (int index = 0; index < std::ssize(graph.parameters); ++index) {
    state.store.supply(program, graph.parameters[index], [&] { return weights(index); });
  }
  state.plan.bind(state.store, backend.allocate(std::max<size_t>(state.plan.arena_bytes(), 1)));
  state.forward = state.plan.link_part(0, state.forward_operations);
  if (!options.training) return;
  state.backward = state.plan.link_part(state.forward_operations, program.operations.size());
}

Stack::~Stack() = default;

void Stack::forward(std::span<const float> inputs, std::span<float> outputs) {
  State& state = *state_;
  const int64_t width = state.graph.input_shape().elements();
  const int64_t rows = std::ssize(inputs) / width;
  if (rows < 1 || rows > state.options.batch || std::ssize(inputs) % width != 0) {
    fail("The stack takes up to {} rows of {} numbers.", state.options.batch, width);
  }
  // Dropout draws anew in each step.
  for (int64_t row = 0; row < rows; ++row) {
    state.samples[row].draw = state.updates << 32 | static_cast<uint64_t>(row);
  }
  state.batch.samples = std::span(state.samples).first(rows);
  state.batch.whole_size = static_cast<int>(rows);
  state.write(input_name, inputs, width);
  state.forward->run(state.batch);
  state.read(output_name, outputs);

  const model::Values bias = weights(state.graph.nodes.back().parameters[1]);
  for (float* row = outputs.data(); row != outputs.data() + outputs.size();
       row += bias.numbers.size()) {
    std::transform(bias.numbers.begin(), bias.numbers.end(), row, row, std::plus());
  }
}

void Stack::backward(std::span<const float> output_gradient, float rate, int64_t step,
                     std::span<float> input_gradient) {
  State& state = *state_;
  const int64_t width = state.graph.classes();
  if (!state.backward || output_gradient.empty() ||
      std::ssize(output_gradient) != state.batch.size() * width) {
    fail("A stack's backward pass needs the gradient of a forward pass in training.");
  }
  state.batch.rate = rate;
  state.batch.step = step;
  state.write(gradient_name(output_name), output_gradient, width);
  state.backward->run(state.batch);
  if (!input_gradient.empty()) state.read(gradient_name(input_name), input_gradient);
  state.batch.samples = {};
  state.batch.weights_version = fresh_version();
  ++state.updates;
}

model::Values Stack::weights(int parameter) const {
  const model::Parameter& wanted = state_->graph.parameters.at(parameter);
  if (!state_->store.has(wanted.name)) fail("The stack keeps no f32 form of {}.", wanted.name);
  return state_->store.get(wanted.name, wanted);
}

}  // namespace rectifier::plan
