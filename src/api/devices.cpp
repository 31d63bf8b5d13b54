#include "rectifier/devices.h"

#include <algorithm>
#include <iterator>

#include "api/self_test.h"
#include "api/session.h"
#include "backend/devices.h"

namespace rectifier {
namespace {

std::vector<std::string> devices_to_check(const Compute& compute) {
  if (compute.device) return {*compute.device};
  std::vector<std::string> names;
  for (const Device& device : list_devices()) {
    if (device.problem.empty()) names.push_back(device.name);
  }
  return names;
}

}  // namespace

std::vector<Device> list_devices() {
  std::vector<Device> devices;
  bool chosen = false;
  for (const backend::DeviceInfo& info : backend::list_devices()) {
    devices.push_back(
        {info.device, info.description, info.problem, !chosen && info.problem.empty()});
    chosen = chosen || devices.back().preferred;
  }
  return devices;
}

std::vector<DeviceCheck> check_devices(const DeviceCheckOptions& options, Observer& observer) {
  std::vector precisions{backend::Precision::mixed, backend::Precision::fp32};
  if (options.compute.precision) precisions = {api::parse_precision(*options.compute.precision)};
  ThreadPool pool(api::thread_count(options.compute.threads));
  const auto warn = [&](const std::string& message) { observer.warning(message); };

  std::vector<DeviceCheck> checks;
  for (const std::string& device : devices_to_check(options.compute)) {
    for (const backend::Precision precision : precisions) {
      const auto backend = backend::open_device(device, precision, pool, warn);
      std::ranges::move(api::test_device(*backend, options.quick, observer),
                        std::back_inserter(checks));
    }
  }
  return checks;
}

}  // namespace rectifier
