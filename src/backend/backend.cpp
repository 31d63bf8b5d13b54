#include "backend/backend.h"

#include <cstring>
#include <utility>

#include "base/memory.h"

namespace rectifier::backend {
namespace {

class Sequence final : public Executable {
 public:
  explicit Sequence(std::vector<Launch> launches) : launches_(std::move(launches)) {}

  void run(const Batch& batch) override {
    for (const Launch& launch : launches_) launch.kernel->run(launch.frame, batch);
  }

 private:
  std::vector<Launch> launches_;
};

}  // namespace

std::unique_ptr<Executable> Backend::link(const Program& /*program*/,
                                          std::vector<Launch> launches) {
  return std::make_unique<Sequence>(std::move(launches));
}

std::shared_ptr<std::byte> Backend::allocate(size_t bytes) { return allocate_pages(bytes); }

void Backend::upload(void* device_memory, const void* host_memory, size_t bytes) {
  std::memcpy(device_memory, host_memory, bytes);
}

void Backend::download(void* host_memory, const void* device_memory, size_t bytes) {
  std::memcpy(host_memory, device_memory, bytes);
}

size_t Backend::peak_bytes() const { return peak_memory(); }

}  // namespace rectifier::backend
