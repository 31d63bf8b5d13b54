#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rectifier/observer.h"

namespace rectifier {

/// Where and how a job computes. A resumed run takes what is left unset from its folder.
struct Compute {
  /// "auto" (the default), "cpu", "cuda" or "cuda:N". Among ranks, a list such as "cuda:0,1" names
  /// one for each rank of a machine.
  std::optional<std::string> device;
  std::optional<std::string> precision;  ///< "mixed" (the default) or "fp32"
  std::optional<int> threads;            ///< by default, every core that the process may use
};

struct Device {
  std::string name;         ///< as Compute::device takes it
  std::string description;  ///< the hardware
  std::string problem;      ///< why it cannot be used; empty if it can
  bool preferred = false;   ///< the one that "auto" takes
};

std::vector<Device> list_devices();

struct DeviceCheckOptions {
  /// Without a device, each usable one is checked; without a precision, both.
  Compute compute;
  bool quick = false;  ///< only the cases that take a few seconds in all
};

/// One small network on one device, compared with the reference.
struct DeviceCheck {
  std::string device;
  std::string precision;
  std::string network;
  int comparisons = 0;
  double worst = 0;  ///< the largest error, as a share of its tolerance
  std::vector<std::string> failures;
};

std::vector<DeviceCheck> check_devices(const DeviceCheckOptions& options, Observer& observer);

}  // namespace rectifier
