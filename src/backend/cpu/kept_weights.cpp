#include "backend/cpu/kept_weights.h"

#include "base/memory.h"

namespace rectifier::backend::cpu {

KeptWeights::KeptWeights(WeightForms& forms, const Program& program, TensorId weights,
                         std::string name, size_t bytes)
    : forms_(forms),
      tensor_(program.tensors[weights]),
      weights_(weights),
      name_(std::move(name)),
      bytes_(bytes) {}

float* KeptWeights::find(const Frame& frame, const Batch& batch) {
  // A temporary tensor's address may be another's a moment later.
  if (tensor_.persistent && address_ != frame.at(weights_)) {
    address_ = frame.at(weights_);
    std::erase_if(forms_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<WeightForm>& shared = forms_[{address_, name_}];
    form_ = shared.expired() ? std::make_shared<WeightForm>() : shared.lock();
    shared = form_;
  }
  return form_->version == version(batch) ? reinterpret_cast<float*>(form_->memory.get()) : nullptr;
}

float* KeptWeights::update(const Frame& frame, const Batch& batch, FunctionRef<void(float*)> make) {
  if (float* found = find(frame, batch)) return found;
  if (!form_->memory) form_->memory = allocate_pages(bytes_);
  auto* memory = reinterpret_cast<float*>(form_->memory.get());
  make(memory);
  form_->version = version(batch);
  return memory;
}

}  // namespace rectifier::backend::cpu
