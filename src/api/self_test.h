#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/devices.h"
#include "rectifier/devices.h"
#include "rectifier/observer.h"

// A GPU is trusted only once this build has matched the reference on it.
namespace rectifier::api {

/// Runs the conformance cases, and remembers a GPU's pass or forgets it on a failure.
std::vector<DeviceCheck> test_device(backend::Backend& backend, bool quick, Observer& observer);

/// How devices are reached.
struct Machine {
  std::function<std::unique_ptr<backend::Backend>(const std::string& device)> open;
  std::function<std::vector<backend::DeviceInfo>()> list;
};

/// Opens `device`, after the quick cases if it is a GPU without a remembered pass. "auto" passes
/// over one that fails, with a warning; a named one that fails is an error.
std::unique_ptr<backend::Backend> open_tested(const std::string& device, const Machine& machine,
                                              Observer& observer);

}  // namespace rectifier::api
