#pragma once

#include <utility>

#include "backend/cuda/job.h"

namespace rectifier::backend::cuda {

/// Presents a job to the planner. How it runs by itself is up to the back end.
class JobKernel : public Kernel {
 public:
  explicit JobKernel(Job job) : job_(std::move(job)) {}

  const Job& job() const { return job_; }

  std::string name() const override { return job_.name; }
  size_t operation_count() const override { return job_.operation_count; }
  size_t scratch_bytes() const override { return job_.scratch_bytes; }
  bool overlaps() const override { return job_.overlaps; }

 private:
  Job job_;
};

/// Folding makes any first layer one of stride 1 whose pixels are whole 16-byte vectors, as tensor
/// cores need. Without them, the added zeros would only be more work.
inline InputForm input_form_for(Precision precision) {
  return precision == Precision::mixed ? InputForm{.fold = true, .channel_multiple = 8}
                                       : InputForm{};
}

inline ElementType element_type_for(Precision precision) {
  return precision == Precision::mixed ? ElementType::bf16 : ElementType::f32;
}

}  // namespace rectifier::backend::cuda
