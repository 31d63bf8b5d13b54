// Winograd's error over direct bf16's, on a trained model's own weights, maps and gradients.
// Usage: winograd_error MODEL.safetensors DATA
#include <fmt/format.h>

#include <cstdio>
#include <map>
#include <stdexcept>
#include <utility>

#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/tiles.h"
#include "backend/reference/reference.h"
#include "data/store.h"
#include "model/model_file.h"
#include "plan/lowering.h"
#include "plan/store.h"
#include "support/convolution_trial.h"

namespace rectifier {
namespace {

using backend::Precision;
using backend::TensorId;
namespace cpu = backend::cpu;

constexpr int images = 16;  // enough to fill the weight gradient's blocks on small maps

/// The operands of each convolution in one fp32 training step.
std::vector<test::ConvolutionData> record_step(const model::Model& model,
                                               std::span<const Sample> samples, ThreadPool& pool) {
  const auto device = cpu::make_backend(Precision::fp32, pool);
  const plan::Options options{.training = true, .batch = images};
  const auto& normalisation = model.preprocessing.normalisation;
  const plan::Job job{*device, model.graph, normalisation, options};
  const plan::ProgramBuilder built =
      plan::lower_backward(job, plan::lower_forward(job, images, true), true);
  const backend::Program& program = built.program;

  plan::Store store(*device);
  for (int index = 0; index < std::ssize(model.graph.parameters); ++index) {
    const model::Parameter& parameter = model.graph.parameters[index];
    store.put(parameter.name, parameter, model.weights(index));
  }
  store.write(plan::mean_name, normalisation.mean.data(),
              normalisation.mean.size() * sizeof(float));
  for (const auto& [id, entries] : built.tables)
    store.write(program.tensors[id].name, entries.data(), program.bytes(id));
  std::vector<void*> addresses;
  for (TensorId id = 0; id < std::ssize(program.tensors); ++id) {
    const backend::Tensor& tensor = program.tensors[id];
    addresses.push_back(
        store.address(tensor.persistent ? tensor.name : std::to_string(id), program.bytes(id)));
  }
  const auto values = [&](TensorId id) {
    return load_elements(addresses[id], program.type(id), program.elements(id, images));
  };

  std::map<TensorId, TensorId> weights_by_input;
  std::vector<test::ConvolutionData> layers;
  for (const backend::Operation& operation : program.operations) {
    const auto kernel = device->make_kernel(program, {&operation, 1});
    kernel->run({addresses, device->allocate(kernel->scratch_bytes()).get()},
                {.samples = samples, .whole_size = images});
    if (const auto* op = std::get_if<backend::ProductForward>(&operation))
      weights_by_input[op->input] = op->weights;
    const auto* op = std::get_if<backend::WeightGradient>(&operation);
    if (op == nullptr || op->product.kind != backend::ProductKind::convolution) continue;
    layers.push_back({op->product, images, values(op->input),
                      values(weights_by_input.at(op->input)), values(op->output_gradient)});
  }
  return layers;
}

void report(const test::ConvolutionData& layer, ThreadPool& pool) {
  const auto reference = backend::reference::make_backend();
  for (int pass = 0; pass < 3; ++pass) {
    const test::Numbers exact = run_pass(*reference, layer, pass);
    const double direct = test::l2_error(direct_bf16(*reference, layer, pass), exact);
    fmt::print("{}, {}: direct bf16 {:.1e}", describe(backend::ProductForward{layer.product}),
               test::pass_names[pass], direct);
    for (const cpu::TileRoutines& tile : cpu::tile_routines(cpu::best_isa())) {
      if (tile.taps != layer.product.kernel) continue;
      const auto device =
          cpu::make_backend(Precision::mixed, pool,
                            {.winograd = cpu::Winograd::always, .tile_outputs = tile.outputs});
      fmt::print(", F({},{}) {:.2f}x", tile.outputs, tile.taps,
                 test::l2_error(run_pass(*device, layer, pass), exact) / direct);
    }
    fmt::print("\n");
  }
}

void run(const char* model_path, const char* data_path) {
  ThreadPool pool;
  const model::Model model = model::load_model(model_path);
  const data::Dataset dataset = data::find_dataset(data_path, pool);
  const Shape input = model.graph.input_shape();
  const data::View view = data::view_of({input.height, input.width}, model.preprocessing);
  std::vector<data::OwnedPicture> pictures(images);
  std::vector<Sample> samples;
  for (size_t index = 0; index < images; ++index) {
    const size_t item = index * dataset.items.size() / images;
    pictures[index] = load_picture(dataset, item, framing_of(view));
    samples.push_back(centre_sample(pictures[index].view(), framing_of(view), view.input));
    samples.back().label = dataset.items[item].label;
  }
  for (const auto& layer : record_step(model, samples, pool)) report(layer, pool);
}

}  // namespace
}  // namespace rectifier

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("usage: winograd_error MODEL.safetensors DATA");
  rectifier::run(arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
