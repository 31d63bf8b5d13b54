#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "backend/backend.h"

namespace rectifier::test {

using Numbers = std::vector<double>;

/// The operands of a convolution's three passes, before any rounding.
struct ConvolutionData {
  backend::Product product;
  int images = 1;
  Numbers input;
  Numbers weights;
  Numbers output_gradient;
};

constexpr const char* pass_names[] = {"forward", "input gradient", "weight gradient"};

/// Runs the pass that pass_names[pass] names on a back end that shares the host's memory.
inline Numbers run_pass(backend::Backend& device, const ConvolutionData& data, int pass) {
  const backend::Product& product = data.product;
  const ElementType maps = device.activation_type();
  const backend::Operation passes[] = {backend::ProductForward{product, 0, 1, 2},
                                       backend::InputGradient{product, 2, 1, 0},
                                       backend::WeightGradient{product, 0, 2, 1}};
  const backend::Program program{.tensors = {{"input", maps, product.input.elements(), true},
                                             {"weights", ElementType::f32, product.weight_count()},
                                             {"output", maps, product.output.elements(), true}},
                                 .operations = {passes[pass]},
                                 .batch = data.images,
                                 .training = true};
  std::vector<std::shared_ptr<std::byte>> memory;
  std::vector<void*> addresses;
  for (const Numbers* values : {&data.input, &data.weights, &data.output_gradient}) {
    const auto tensor = static_cast<backend::TensorId>(memory.size());
    addresses.push_back(memory.emplace_back(device.allocate(program.bytes(tensor))).get());
    store_elements(*values, program.type(tensor), addresses.back());
  }
  const auto kernel = device.make_kernel(program, program.operations);
  const auto scratch = device.allocate(kernel->scratch_bytes());
  const std::vector<Sample> samples(data.images);
  kernel->run({addresses, scratch.get()}, {.samples = samples});
  const backend::TensorId result = writes(program.operations[0])[0];
  return load_elements(addresses[result], program.type(result),
                       program.elements(result, data.images));
}

inline Numbers rounded_to_bf16(Numbers values) {
  for (double& value : values) value = from_bf16(to_bf16(static_cast<float>(value)));
  return values;
}

/// What an ideal direct bf16 kernel gives: rounded operands, exact sums, and maps rounded again.
inline Numbers direct_bf16(backend::Backend& reference, ConvolutionData data, int pass) {
  for (Numbers* values : {&data.input, &data.weights, &data.output_gradient}) {
    *values = rounded_to_bf16(*values);
  }
  const Numbers exact = run_pass(reference, data, pass);
  return pass == 2 ? exact : rounded_to_bf16(exact);
}

inline double l2_error(const Numbers& actual, const Numbers& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

}  // namespace rectifier::test
