#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"

namespace rectifier::backend {

struct DeviceInfo {
  std::string device;       ///< "cpu", "cuda:0"; "cuda" if no GPU could be listed
  std::string description;  ///< the hardware
  std::string problem;      ///< why it cannot be used; empty if it can
};

/// The devices of this machine, the one that "auto" prefers first.
std::vector<DeviceInfo> list_devices();

using Notice = std::function<void(const std::string&)>;

/// Opens "auto", "cpu", "cuda" or "cuda:N". `notice` hears why "auto" passed a GPU over.
/// The pool must outlive the back end.
std::unique_ptr<Backend> open_device(const std::string& device, Precision precision,
                                     ThreadPool& pool, const Notice& notice);

}  // namespace rectifier::backend
