#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/job.h"
#include "backend/product_pass.h"

struct cudnnContext;

namespace rectifier::backend::cuda {

/// Convolutions through cuDNN's graph API. Its engines load only when first asked for.
class Cudnn {
 public:
  static constexpr std::string_view family = "cuDNN";
  static std::string version();

  /// Jobs for up to `most` deterministic engines whose names start with `wanted`, in the order of
  /// cuDNN's own guess, and as many again that take one group at a time. In fp32 none of them
  /// rounds its inputs.
  std::vector<Job> jobs(const Program& program, const ProductPass& pass, std::string_view wanted,
                        size_t most);

 private:
  std::shared_ptr<cudnnContext> handle_;
};

}  // namespace rectifier::backend::cuda
