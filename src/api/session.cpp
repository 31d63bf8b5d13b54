#include "api/session.h"

#include <fmt/format.h>

#include "api/job.h"
#include "api/self_test.h"
#include "backend/devices.h"
#include "base/names.h"

namespace rectifier::api {
namespace {

/// In the order of backend::Precision.
std::vector<std::string> precision_names() { return {"mixed", "fp32"}; }

}  // namespace

int thread_count(std::optional<int> threads) {
  return count_option(threads, "--threads", ThreadPool::max_threads, 0);
}

backend::Precision parse_precision(const std::string& name) {
  return static_cast<backend::Precision>(index_of_name(name, precision_names(), "precision"));
}

std::string precision_name(backend::Precision precision) {
  return precision_names()[static_cast<size_t>(precision)];
}

std::unique_ptr<backend::Backend> open_backend(const Compute& compute, ThreadPool& pool,
                                               Observer& observer) {
  const backend::Precision precision = parse_precision(compute.precision.value_or("mixed"));
  const auto warn = [&](const std::string& message) { observer.warning(message); };
  const auto open = [&](const std::string& device) {
    return backend::open_device(device, precision, pool, warn);
  };
  return open_tested(compute.device.value_or("auto"), {open, backend::list_devices}, observer);
}

Session::Session(const Compute& compute, Observer& observer)
    : pool(thread_count(compute.threads)), backend(open_backend(compute, pool, observer)) {}

std::string Session::description() const {
  return fmt::format("{} ({})", backend->device(), backend->description());
}

}  // namespace rectifier::api
