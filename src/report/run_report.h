#pragma once

#include <span>
#include <string>
#include <vector>

#include "rectifier/observer.h"

namespace rectifier::report {

/// What report.html says of a run. All text is plain.
struct Run {
  std::string title;
  std::string summary;
  std::vector<std::string> warnings;
  std::span<const Epoch> history;
  int epochs = 0;      ///< that were planned
  int best_epoch = 0;  ///< from 1; 0 if there is no history
  std::string settings;
};

std::string run_report(const Run& run);

}  // namespace rectifier::report
