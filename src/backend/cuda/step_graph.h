#pragma once

#include <memory>
#include <span>

#include "backend/cuda/feed.h"

namespace rectifier::backend::cuda {

/// What all of a back end's graphs run on.
struct Lanes {
  int device;
  Queue main;
  cudaStream_t side;  ///< for jobs that overlap the others
  Feed& feed;
  DeviceMemory& memory;
};

/// Launches of JobKernels, captured once as a CUDA graph. A run is one small copy and one launch.
class StepGraph final : public Executable {
 public:
  StepGraph(const Lanes& lanes, int images, std::span<const Launch> launches);

  ~StepGraph() override;
  StepGraph(const StepGraph&) = delete;
  StepGraph& operator=(const StepGraph&) = delete;

  void run(const Batch& batch) override;

 private:
  void enqueue(std::span<const Launch> launches);

  Lanes lanes_;
  std::shared_ptr<std::byte> header_;
  bool reads_pixels_ = false;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace rectifier::backend::cuda
