#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

namespace rectifier::train {

/// The files of a run.
struct RunFiles {
  std::filesystem::path folder;
  // What comes before and after the plain command that resumes, for a run on several ranks.
  std::string launcher;
  std::string resume_options;

  std::filesystem::path config() const { return folder / "config.toml"; }
  std::filesystem::path split() const { return folder / "split.csv"; }
  std::filesystem::path metrics() const { return folder / "metrics.csv"; }
  std::filesystem::path report() const { return folder / "report.html"; }
  std::filesystem::path best() const { return folder / "best.safetensors"; }
  std::filesystem::path last() const { return folder / "last.safetensors"; }
  /// The model that fine-tuning starts from, kept until the first checkpoint.
  std::filesystem::path source() const { return folder / ".source.safetensors"; }
  /// Where a new best model waits for the checkpoint that counts it.
  std::filesystem::path staged_best(int epoch) const;

  /// The command that goes on with the run, quoted for a shell.
  std::string resume_command() const;
};

/// A run's folder, which no other process can take while this lives. The system lifts the lock
/// however the process ends.
class RunFolder : public RunFiles {
 public:
  /// Takes a new or empty folder, and refuses any other.
  static RunFolder create(const std::filesystem::path& folder);
  /// Takes the first free runs/<data>-<n>: in the working folder, or beside the data if that is
  /// inside them.
  static RunFolder create_for(const std::filesystem::path& data);
  /// Takes an existing run.
  static RunFolder open(const std::filesystem::path& folder);

  /// Completes or removes what a killed process left half done, given the checkpoint's best epoch.
  void recover(int best_epoch) const;
  /// Undoes create(), for a run that never began.
  void discard() const;

 private:
  RunFolder(const std::filesystem::path& path, bool made);

  std::shared_ptr<std::FILE> lock_;
  bool made_;
};

}  // namespace rectifier::train
