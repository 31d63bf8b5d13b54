#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backend/backend.h"
#include "base/function_ref.h"

namespace rectifier::backend::cpu {

/// Weights in a kernel's own form.
struct WeightForm {
  std::shared_ptr<std::byte> memory;
  std::optional<uint64_t> version;  ///< of the weights that it was made from
};

/// A back end's forms, by the weights' address and the form's name. The plans for several image
/// sizes find each other's here; a form lasts while any kernel uses it.
using WeightForms = std::map<std::pair<const void*, std::string>, std::weak_ptr<WeightForm>>;

/// One kernel's form of its weights, kept from run to run.
class KeptWeights {
 public:
  /// The same `name` must mean the same form.
  KeptWeights(WeightForms& forms, const Program& program, TensorId weights, std::string name,
              size_t bytes);

  /// Whether the weights outlast a step, so that keeping them is of use.
  static bool last(const Program& program, TensorId weights) {
    return !program.training || program.tensors[weights].constant;
  }

  uint64_t version(const Batch& batch) const {
    return tensor_.constant ? batch.constants_version : batch.weights_version;
  }
  /// Null unless the form is up to date.
  float* find(const Frame& frame, const Batch& batch);
  /// Has `make` fill the form if it is not.
  float* update(const Frame& frame, const Batch& batch, FunctionRef<void(float*)> make);

 private:
  WeightForms& forms_;
  const Tensor& tensor_;
  TensorId weights_;
  std::string name_;
  size_t bytes_;
  const void* address_ = nullptr;
  std::shared_ptr<WeightForm> form_ = std::make_shared<WeightForm>();
};

}  // namespace rectifier::backend::cpu
