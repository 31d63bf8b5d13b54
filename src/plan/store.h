#pragma once

#include <map>
#include <memory>
#include <string>

#include "backend/backend.h"
#include "model/graph.h"
#include "model/values.h"

namespace rectifier::plan {

/// The device memory that outlives a step, by name. Each tensor is allocated on first use.
class Store {
 public:
  explicit Store(backend::Backend& backend) : backend_(backend) {}

  void* address(const std::string& name, size_t bytes);
  void write(const std::string& name, const void* host_memory, size_t bytes);
  void read(const std::string& name, void* host_memory, size_t bytes);

  /// Stores `values`, which have PyTorch's layout, in the engine's layout and as `type`.
  void put(const std::string& name, const model::Parameter& parameter, const model::Values& values,
           ElementType type = ElementType::f32);
  /// Like put(), for values that nothing will change: where it can, it uses them in place.
  void borrow(const std::string& name, const model::Parameter& parameter,
              const model::Values& values);
  model::Values get(const std::string& name, const model::Parameter& parameter);

 private:
  backend::Backend& backend_;
  std::map<std::string, std::shared_ptr<const void>> tensors_;
};

}  // namespace rectifier::plan
