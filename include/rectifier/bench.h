#pragma once

#include <optional>
#include <string>

#include "rectifier/devices.h"
#include "rectifier/network.h"
#include "rectifier/observer.h"

namespace rectifier {

struct BenchOptions {
  std::string network;  ///< a preset or a TOML file
  NetworkChanges changes;
  std::optional<std::string> mode;  ///< "train" (the default) or "infer"
  std::optional<int> batch;         ///< 128 by default
  std::optional<int> steps;         ///< by default, as many as take about five seconds
  bool profile = false;             ///< also time each kernel
  Compute compute;
  std::optional<std::string> parallel;  ///< as in TrainOptions
};

/// What the device reached on plain loops, to judge a profile by.
struct Peaks {
  double multiply_adds_per_second = 0;
  double bytes_per_second = 0;
};

struct BenchResult {
  std::string network;
  Plan plan;  ///< in a profile, each step has the median of several timings
  int steps = 0;
  double seconds = 0;             ///< of those steps
  double first_step_seconds = 0;  ///< from the call to the end of the first warm-up step
  double images_per_second = 0;
  double peak_memory_mb = 0;   ///< of the device, in units of 2^20 bytes
  std::optional<Peaks> peaks;  ///< only in a profile
  int ranks = 1;
  std::string parallel;        ///< empty for a process that works alone
  int64_t bytes_per_step = 0;  ///< that all ranks together send
};

/// Times the step that train() or predict() takes, on random pixels and 1000 classes. Warm-up
/// steps are not counted.
BenchResult bench(const BenchOptions& options, Observer& observer);

}  // namespace rectifier
