#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/devices.h"
#include "rectifier/metrics.h"
#include "rectifier/observer.h"

namespace rectifier {

struct ExperimentInfo {
  std::string name;
  std::string title;
  std::string data;  ///< what it is meant to be run on, in words
};

/// The built-in experiments, in order of name.
std::vector<ExperimentInfo> experiments();

/// The TOML of a built-in experiment, to copy and change.
std::string experiment_text(const std::string& name);

struct ReproduceOptions {
  std::string experiment;                     ///< a built-in one, or a TOML file
  std::optional<std::filesystem::path> data;  ///< needed by every experiment that trains
  /// A new or empty folder, or one where this experiment was begun. By default runs/<name>, or
  /// runs/<name>-full.
  std::optional<std::filesystem::path> out;
  bool full = false;                  ///< the paper's own scale
  std::optional<int> seeds;           ///< how many, in place of the experiment's number
  std::vector<std::string> settings;  ///< "key=value" for any recipe key, in every variant
  bool estimate_only = false;         ///< stop after the estimate of time, and write nothing
  Compute compute;
};

/// One measure over the seeds. Errors are fractions.
struct Spread {
  std::string measure;
  std::vector<double> values;
  double mean = 0;
  std::optional<double> deviation;  ///< the sample's standard deviation; none for one value
  std::string text;                 ///< "24.31% ± 0.42"
};

struct VariantResult {
  std::string name;
  std::optional<double> lr;  ///< the best of the rates that were tried
  int diverged = 0;          ///< runs that gave no figure
  std::vector<Spread> measures;
};

struct ClaimResult {
  std::string text;
  std::string published;
  std::string measured;  ///< the value and its interval in words, or why there is none
  std::optional<double> value;
  std::optional<Interval> interval;  ///< Student's, of 95%; an end may be infinite
  /// "reproduced", "not reproduced", "within noise", or "undecided" for lack of runs.
  std::string verdict;
};

struct Reproduction {
  std::string name;
  std::string title;
  double estimated_seconds = 0;  ///< for what was left to do at the start
  // The rest is empty after an estimate alone.
  std::filesystem::path report;
  std::filesystem::path results;  ///< JSON, with all of this and each run's curves
  std::vector<VariantResult> variants;
  std::vector<ClaimResult> claims;
};

/// Trains each variant of an experiment with each seed, and judges its claims. What an earlier call
/// finished in the same folder is kept, and a run that it began is resumed.
Reproduction reproduce_experiment(const ReproduceOptions& options, Observer& observer);

}  // namespace rectifier
