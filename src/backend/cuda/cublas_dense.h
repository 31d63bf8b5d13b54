#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/job.h"
#include "backend/product_pass.h"

struct cublasLtContext;

namespace rectifier::backend::cuda {

/// Dense layers, and the 1x1 convolutions that are plain matrix products too, through cuBLASLt.
class Cublas {
 public:
  static constexpr std::string_view family = "cuBLASLt";
  static std::string version();
  static bool takes(const Product& product);

  /// Jobs for up to `most` algorithms whose names start with `wanted`, in the order of cuBLASLt's
  /// own guess. All of them sum in fp32, in a fixed order.
  std::vector<Job> jobs(const Program& program, const ProductPass& pass, std::string_view wanted,
                        size_t most);

 private:
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace rectifier::backend::cuda
