#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string>

// Owners for the CUDA runtime's objects, and its errors as ours.
namespace rectifier::backend::cuda {

/// Throws an Error that says what the GPU could not do, such as "launch a kernel".
void check(cudaError_t status, const char* action);

/// "9.14.0" for 91400, as NVIDIA's libraries number their versions.
std::string version_text(size_t number);

/// Owns a C handle, which `Destroy` frees.
template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* handle) const {
    Destroy(handle);
  }
};
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Pinned = Owned<std::byte*, cudaFreeHost>;

enum class Priority : uint8_t { low, high };

Stream make_stream(Priority priority);
Event make_event(unsigned flags = cudaEventDisableTiming);
Pinned allocate_pinned(size_t bytes);

void record(const Event& event, cudaStream_t stream);
/// Makes `later` wait for all that `earlier` has been given so far.
void order_after(cudaStream_t later, cudaStream_t earlier, const Event& event);

/// The current device's memory, with a record of the most that was held.
class DeviceMemory {
 public:
  /// Not zeroed. Null if the device has too little.
  std::shared_ptr<std::byte> try_allocate(size_t bytes);
  /// The same, but too little is an Error.
  std::shared_ptr<std::byte> allocate(size_t bytes);

  size_t peak() const { return peak_; }
  static size_t free_bytes();

 private:
  std::shared_ptr<size_t> held_ = std::make_shared<size_t>(0);  // blocks may outlive this
  size_t peak_ = 0;
};

}  // namespace rectifier::backend::cuda
