#include "api/session.h"

#include <fmt/format.h>

#include "api/job.h"
#include "api/ranks.h"
#include "api/self_test.h"
#include "backend/devices.h"
#include "base/names.h"

namespace rectifier::api {
namespace {

/// In the order of backend::Precision.
std::vector<std::string> precision_names() { return {"mixed", "fp32"}; }

}  // namespace

const cluster::Ranks& alone() {
  static const cluster::Ranks ranks;
  return ranks;
}

int thread_count(std::optional<int> threads) {
  return count_option(threads, "--threads", ThreadPool::max_threads, 0);
}

int thread_count(const Compute& compute, const cluster::Ranks& ranks) {
  return thread_count(
      compute.threads.value_or(std::min(own_cores(ranks), ThreadPool::max_threads)));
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

std::unique_ptr<backend::Backend> open_backend(const Compute& compute, ThreadPool& pool,
                                               Observer& observer, const cluster::Ranks& ranks) {
  Compute own = compute;
  own.device = own_device(compute.device.value_or("auto"), ranks);
  auto backend = open_backend(own, pool, observer);
  ranks.require_same(
      "devices",
      fmt::format("{} in {} precision, with {} maps", kind_of_device(backend->device()),
                  precision_name(backend->precision()), name_of(backend->activation_type())));
  if (ranks.count() > 1 && !compute.threads) warn_of_idle_cores(ranks, observer);
  return backend;
}

Session::Session(const Compute& compute, Observer& observer)
    : Session(compute, observer, alone()) {}

Session::Session(const Compute& compute, Observer& observer, const cluster::Ranks& all)
    : ranks(all),
      pool(thread_count(compute, all)),
      backend(open_backend(compute, pool, observer, all)) {}

std::string Session::description() const {
  return fmt::format("{} ({})", backend->device(), backend->description());
}

}  // namespace rectifier::api
