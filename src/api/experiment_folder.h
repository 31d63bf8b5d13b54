#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "reproduce/findings.h"

namespace rectifier::api {

/// An experiment's --out. Each outcome is a JSON file, beside its run's folder if it has one.
class ExperimentFolder {
 public:
  /// Writes nothing. Refuses a folder that holds anything but this experiment.
  ExperimentFolder(std::filesystem::path path, const std::string& experiment);

  std::filesystem::path report() const { return path_ / "report.html"; }
  std::filesystem::path results() const { return path_ / "results.json"; }
  std::filesystem::path run(const std::string& variant, int seed, std::optional<double> lr) const;
  /// As a run's name, for what has no run.
  std::filesystem::path ensemble(const std::string& variant, int members,
                                 std::optional<double> lr) const;
  std::filesystem::path timing(const std::string& variant, const std::string& other) const;

  /// The run's outcome, or a fresh one. Refuses one that was begun with another signature.
  reproduce::Outcome outcome(const std::filesystem::path& run,
                             const std::vector<std::string>& signature) const;
  static void save(const std::filesystem::path& run, const reproduce::Outcome& outcome);

  /// Writes the results and the report.
  void publish(const reproduce::Findings& findings) const;

 private:
  std::filesystem::path path_;
};

}  // namespace rectifier::api
