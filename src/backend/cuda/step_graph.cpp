#include "backend/cuda/step_graph.h"

#include "backend/cuda/job_kernel.h"

namespace rectifier::backend::cuda {

StepGraph::StepGraph(const Lanes& lanes, int images, std::span<const Launch> launches)
    : lanes_(lanes), header_(lanes.memory.allocate(Feed::header_bytes(images))) {
  cudaStream_t stream = lanes.main.stream;
  cudaGraph_t captured = nullptr;
  // Relaxed, because the libraries load a kernel when it is first launched.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "capture a step");
  try {
    enqueue(launches);
  } catch (...) {
    if (cudaStreamEndCapture(stream, &captured) == cudaSuccess) cudaGraphDestroy(captured);
    throw;
  }
  check(cudaStreamEndCapture(stream, &captured), "capture a step");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  cudaGraphExec_t ready = nullptr;
  check(cudaGraphInstantiate(&ready, captured, cudaGraphInstantiateFlagUseNodePriority),
        "prepare a step");
  graph_.reset(ready);
}

/// The last run may still be using the graph and the header.
StepGraph::~StepGraph() { cudaStreamSynchronize(lanes_.main.stream); }

void StepGraph::enqueue(std::span<const Launch> launches) {
  Queue main = lanes_.main;
  main.step = reinterpret_cast<const Step*>(header_.get());
  main.samples = reinterpret_cast<const Sample*>(header_.get() + sizeof(Step));
  const Queue side{lanes_.side, main.step, main.samples};
  const Event event = make_event();
  bool forked = false;
  for (const Launch& launch : launches) {
    const Job& job = static_cast<const JobKernel*>(launch.kernel)->job();
    if (job.overlaps) order_after(side.stream, main.stream, event);
    job.enqueue(job.overlaps ? side : main, launch.frame);
    forked = forked || job.overlaps;
    reads_pixels_ = reads_pixels_ || job.reads_pixels;
  }
  if (forked) order_after(main.stream, side.stream, event);
}

void StepGraph::run(const Batch& batch) {
  check(cudaSetDevice(lanes_.device), "start");
  lanes_.feed.send(batch, reads_pixels_, header_.get(), [&] {
    check(cudaGraphLaunch(graph_.get(), lanes_.main.stream), "launch a step");
  });
}

}  // namespace rectifier::backend::cuda
