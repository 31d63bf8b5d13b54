#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/choices.h"
#include "backend/cuda/cublas_dense.h"
#include "backend/cuda/cudnn_convolution.h"
#include "backend/cuda/trial.h"

namespace rectifier::backend::cuda {

/// Chooses the job for each product among the libraries' engines and our own kernels, by timing
/// them once.
class Tuner {
 public:
  Tuner(const cudaDeviceProp& device, DeviceMemory& memory, const Queue& queue);

  /// `pass` is the first of `operations`.
  Job choose(const Target& target, std::span<const Operation> operations, const ProductPass& pass);

  Choices& choices() { return choices_; }
  const Choices& choices() const { return choices_; }

 private:
  struct Problem {
    const Target& target;
    std::span<const Operation> operations;  ///< the pass, and those that our kernel would fuse
    const ProductPass& pass;
    bool suits_hopper;
  };

  /// The libraries' come first.
  std::vector<Job> candidates(const Problem& problem, const std::string& wanted);
  static std::vector<Job> own_jobs(const Problem& problem, const std::string& wanted);
  std::vector<Job> library_jobs(const Problem& problem, const std::string& wanted, size_t most);
  /// The job that needs no timing: the first whose name starts with `wanted`, ours before others.
  std::optional<Job> first(const Problem& problem, const std::string& wanted);
  /// Compares the jobs' results. The table of cases is small, so this is what checks the kernels at
  /// the user's sizes.
  std::vector<Job> sound_jobs(const Problem& problem, const std::string& label, const Trial& trial,
                              const std::vector<Job>& jobs) const;
  std::optional<Job> fastest(const Problem& problem, const std::string& label);

  bool hopper_;
  std::string wanted_;  ///< $RECTIFIER_CUDA_KERNELS
  bool traces_;         ///< $RECTIFIER_CUDA_TRACE
  DeviceMemory& memory_;
  Queue queue_;
  Choices choices_;
  Cudnn cudnn_;
  Cublas cublas_;
};

}  // namespace rectifier::backend::cuda
