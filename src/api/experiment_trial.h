#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/experiment_setup.h"
#include "rectifier/devices.h"
#include "rectifier/observer.h"
#include "reproduce/outcome.h"

// One variant with one seed, through the jobs that a user would run.
namespace rectifier::api {

struct Trial {
  const reproduce::Experiment& experiment;
  const reproduce::Variant& variant;
  const Setup& setup;
  const ExperimentData& data;
  Compute compute;
  std::filesystem::path run;  ///< its parent is the variant's folder, and exists
  std::string task;           ///< for progress reports
};

/// Trains the run, or resumes it, and tests its last model. Where runs stop at a target, it also
/// stops once it can no longer get there in `most_steps`.
void train_trial(const Trial& trial, reproduce::Outcome& outcome, std::optional<double> most_steps,
                 Observer& observer);

/// Scores the last models of `runs`, together.
void test_trial(const Trial& trial, reproduce::Outcome& outcome,
                const std::vector<std::filesystem::path>& runs, Observer& observer);

void signal_trial(const Trial& trial, reproduce::Outcome& outcome, Observer& observer);

}  // namespace rectifier::api
