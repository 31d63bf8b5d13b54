#include "plan/builder.h"

#include <algorithm>
#include <utility>

namespace rectifier::plan {

using backend::TensorId;

const backend::Tensor* find_tensor(const backend::Program& program, const std::string& name) {
  const auto found = std::ranges::find_if(program.tensors, [&](const backend::Tensor& tensor) {
    return tensor.persistent && tensor.name == name;
  });
  return found == program.tensors.end() ? nullptr : &*found;
}

TensorId ProgramBuilder::temporary(std::string name, ElementType type, int64_t elements) {
  program.tensors.push_back({.name = std::move(name), .type = type, .elements = elements});
  return static_cast<TensorId>(program.tensors.size() - 1);
}

TensorId ProgramBuilder::map(std::string name, ElementType type, int64_t elements) {
  const TensorId tensor = temporary(std::move(name), type, elements);
  program.tensors[tensor].batched = true;
  program.tensors[tensor].whole = whole;
  return tensor;
}

TensorId ProgramBuilder::persistent(const std::string& name, ElementType type, int64_t elements) {
  if (const backend::Tensor* found = find_tensor(program, name)) {
    return static_cast<TensorId>(found - program.tensors.data());
  }
  const TensorId tensor = temporary(name, type, elements);
  program.tensors[tensor].persistent = true;
  return tensor;
}

TensorId ProgramBuilder::shared_map(const std::string& name, ElementType type, int64_t elements) {
  const TensorId tensor = persistent(name, type, elements);
  program.tensors[tensor].batched = true;
  return tensor;
}

void ProgramBuilder::share(TensorId map, std::string name) {
  program.tensors[map].name = std::move(name);
  program.tensors[map].persistent = true;
}

TensorId ProgramBuilder::table(const std::string& name, std::vector<int32_t> entries) {
  const TensorId tensor = persistent(name, ElementType::i32, std::ssize(entries));
  tables[tensor] = std::move(entries);
  return tensor;
}

void ProgramBuilder::emit(std::string layer, backend::Operation operation) {
  layers.push_back(std::move(layer));
  wholes.push_back(whole);
  program.operations.push_back(std::move(operation));
}

}  // namespace rectifier::plan
