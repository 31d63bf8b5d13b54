#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "backend/backend.h"
#include "base/function_ref.h"
#include "model/graph.h"
#include "model/values.h"

namespace rectifier::plan {

/// A number for Batch's versions that no other weights in this process have had. A back end knows
/// weights by address and version, and a freed address can come back.
uint64_t fresh_version();

void require_size(const model::Parameter& parameter, const model::Values& values);

/// The same values, copied if nothing keeps them alive.
model::Values kept(const model::Values& values);

/// The device memory that outlives a step, by name. Each tensor is allocated on first use.
class Store {
 public:
  explicit Store(backend::Backend& backend) : backend_(backend) {}

  void* address(const std::string& name, size_t bytes);
  bool has(const std::string& name) const { return tensors_.contains(name); }
  /// Allocates tensors of `program` one after the other, in one block.
  void pack(const backend::Program& program, std::span<const backend::TensorId> tensors);
  /// Drops a tensor. No plan that uses it may stay bound.
  void forget(const std::string& name) { tensors_.erase(name); }
  void write(const std::string& name, const void* host_memory, size_t bytes);
  void read(const std::string& name, void* host_memory, size_t bytes);

  /// Stores `values`, which have PyTorch's layout, in the engine's layout and as `type`.
  void put(const std::string& name, const model::Parameter& parameter, const model::Values& values,
           ElementType type = ElementType::f32);
  /// Like put(), for values that nothing will change: where it can, it uses them in place.
  void borrow(const std::string& name, const model::Parameter& parameter,
              const model::Values& values);
  /// Stores a parameter in each form that `program` has a tensor for, and only then
  /// calls `values`. A constant one is borrowed.
  void supply(const backend::Program& program, const model::Parameter& parameter,
              FunctionRef<model::Values()> values);
  model::Values get(const std::string& name, const model::Parameter& parameter);

 private:
  backend::Backend& backend_;
  std::map<std::string, std::shared_ptr<const void>> tensors_;
};

}  // namespace rectifier::plan
