#pragma once

#include "report/report.h"

namespace rectifier::report {

struct Run {
  std::string title;
  std::string summary;
  std::vector<std::string> warnings;
  std::span<const Epoch> history;
  int epochs = 0;
  int best_epoch = 0;
  std::string settings;
};

inline std::string run_report(const Run& run) {
  return render({.title = run.title,
                 .summary = {run.summary},
                 .warnings = run.warnings,
                 .training = {run.history, run.epochs, run.best_epoch},
                 .settings = run.settings});
}

}  // namespace rectifier::report
