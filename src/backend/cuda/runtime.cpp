#include "backend/cuda/runtime.h"

#include <algorithm>

#include "base/error.h"

namespace rectifier::backend::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) {
    fail(
        "The GPU has too little free memory to {}; stop other programs that use it, or lower "
        "--batch.",
        action);
  }
  fail(
      "The GPU could not {} ({}); `rectifier devices --check` tests it, and --device cpu avoids "
      "it.",
      action, cudaGetErrorString(status));
}

std::string version_text(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Stream make_stream(Priority priority) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "start");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                     priority == Priority::high ? highest : lowest),
        "make a stream");
  return Stream(stream);
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "make an event");
  return Event(event);
}

Pinned allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  if (cudaMallocHost(&memory, bytes) != cudaSuccess) {
    fail("{} MB of the host's memory could not be pinned for the GPU ({}); lower --batch.",
         bytes >> 20, cudaGetErrorString(cudaGetLastError()));
  }
  return Pinned(static_cast<std::byte*>(memory));
}

void record(const Event& event, cudaStream_t stream) {
  check(cudaEventRecord(event.get(), stream), "record an event");
}

void order_after(cudaStream_t later, cudaStream_t earlier, const Event& event) {
  record(event, earlier);
  check(cudaStreamWaitEvent(later, event.get()), "order its streams");
}

std::shared_ptr<std::byte> DeviceMemory::try_allocate(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  *held_ += bytes;
  peak_ = std::max(peak_, *held_);
  return {static_cast<std::byte*>(memory), [held = held_, bytes](std::byte* block) {
            cudaFree(block);
            *held -= bytes;
          }};
}

std::shared_ptr<std::byte> DeviceMemory::allocate(size_t bytes) {
  auto memory = try_allocate(bytes);
  if (!memory) {
    fail(
        "The GPU has {} MB free, and {} MB more are needed; stop other programs that use it, or "
        "lower --batch.",
        free_bytes() >> 20, bytes >> 20);
  }
  return memory;
}

size_t DeviceMemory::free_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "start");
  return free;
}

}  // namespace rectifier::backend::cuda
