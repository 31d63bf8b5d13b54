#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "backend/cuda/job.h"
#include "backend/cuda/runtime.h"

namespace rectifier::backend::cuda {

/// Runs rival jobs for the same operations at their real size, on noise.
class Trial {
 public:
  Trial(const Program& program, std::span<const Operation> operations, size_t scratch_bytes,
        DeviceMemory& memory, const Queue& queue);

  /// False if the device had no room for the tensors.
  bool possible() const { return memory_ != nullptr; }

  /// Runs the job once, and gives pieces from all over each of its results.
  std::vector<std::vector<double>> results(const Job& job) const;
  /// The mean of `repeats` runs.
  double seconds(const Job& job, int repeats) const;

 private:
  void fill(const std::set<TensorId>& inputs, std::span<const Operation> operations) const;
  std::vector<double> pieces(TensorId tensor) const;

  const Program& program_;
  Queue queue_;
  std::vector<TensorId> results_;
  std::shared_ptr<std::byte> memory_;
  std::vector<void*> addresses_;
  Frame frame_;
  Event start_ = make_event(cudaEventDefault);
  Event end_ = make_event(cudaEventDefault);
};

}  // namespace rectifier::backend::cuda
