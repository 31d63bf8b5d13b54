#include "plan/builder.h"

#include <algorithm>
#include <utility>

namespace rectifier::plan {

using backend::TensorId;

TensorId ProgramBuilder::temporary(std::string name, ElementType type, int64_t elements) {
  program.tensors.push_back({.name = std::move(name), .type = type, .elements = elements});
  return static_cast<TensorId>(program.tensors.size() - 1);
}

TensorId ProgramBuilder::map(std::string name, ElementType type, int64_t elements) {
  const TensorId tensor = temporary(std::move(name), type, elements);
  program.tensors[tensor].batched = true;
  return tensor;
}

TensorId ProgramBuilder::persistent(const std::string& name, ElementType type, int64_t elements) {
  const auto found = std::ranges::find_if(program.tensors, [&](const backend::Tensor& tensor) {
    return tensor.persistent && tensor.name == name;
  });
  if (found != program.tensors.end()) return static_cast<TensorId>(found - program.tensors.begin());
  const TensorId tensor = temporary(name, type, elements);
  program.tensors[tensor].persistent = true;
  return tensor;
}

TensorId ProgramBuilder::table(const std::string& name, std::vector<int32_t> entries) {
  const TensorId tensor = persistent(name, ElementType::i32, std::ssize(entries));
  tables[tensor] = std::move(entries);
  return tensor;
}

void ProgramBuilder::emit(std::string layer, backend::Operation operation) {
  layers.push_back(std::move(layer));
  program.operations.push_back(std::move(operation));
}

}  // namespace rectifier::plan
