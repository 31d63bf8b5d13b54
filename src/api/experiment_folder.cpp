#include "api/experiment_folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "reproduce/json.h"
#include "reproduce/page.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;

fs::path outcome_file(fs::path run) { return run += ".json"; }

std::string rate_ending(std::optional<double> lr) { return lr ? fmt::format("-lr-{}", *lr) : ""; }

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return;
  refuse("Cannot make the folder {} ({}); choose another with --out.", folder.string(),
         error.message());
}

/// The key of a line that only one of the signatures has; empty if they agree.
std::string changed_key(const std::vector<std::string>& first,
                        const std::vector<std::string>& second) {
  std::string key;
  for (const auto& [one, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    for (const std::string& line : *one) {
      if (std::ranges::count(*other, line) > 0) continue;
      key = line.substr(0, line.find(' '));
      if (key != "network") return key;  // which follows from many of the others
    }
  }
  return key;
}

}  // namespace

ExperimentFolder::ExperimentFolder(fs::path path, const std::string& experiment)
    : path_(std::move(path)) {
  if (!fs::exists(path_)) return;
  const auto is_leftover = [](const fs::directory_entry& entry) {
    return entry.path().filename().string().starts_with(".results.json.");
  };
  if (fs::is_directory(path_) && std::ranges::all_of(fs::directory_iterator(path_), is_leftover)) {
    return;
  }
  const std::optional<std::string> held = reproduce::experiment_in(results());
  if (!held) refuse("{} is not an empty folder; choose a new one with --out.", path_.string());
  if (*held != experiment) {
    refuse("{} holds the experiment '{}'; choose another --out.", path_.string(), *held);
  }
}

fs::path ExperimentFolder::run(const std::string& variant, int seed,
                               std::optional<double> lr) const {
  return path_ / "runs" / variant / fmt::format("seed-{}{}", seed, rate_ending(lr));
}

fs::path ExperimentFolder::ensemble(const std::string& variant, int members,
                                    std::optional<double> lr) const {
  return path_ / "runs" / variant / fmt::format("ensemble-of-{}{}", members, rate_ending(lr));
}

fs::path ExperimentFolder::timing(const std::string& variant, const std::string& other) const {
  return path_ / "runs" / variant / ("time-over-" + other);
}

reproduce::Outcome ExperimentFolder::outcome(const fs::path& run,
                                             const std::vector<std::string>& signature) const {
  const std::optional<reproduce::Outcome> kept = reproduce::load_outcome(outcome_file(run));
  if (!kept && fs::exists(run)) {
    refuse("{} is missing; delete {} too, which is then made again.", outcome_file(run).string(),
           run.string());
  }
  // One that failed before it began holds the experiment to nothing.
  if (!kept || (!kept->done && !fs::exists(run))) return {signature};
  if (const std::string key = changed_key(kept->signature, signature); !key.empty()) {
    refuse("{} was begun with a different '{}'; put that back, or choose another --out.",
           run.string(), key);
  }
  return *kept;
}

void ExperimentFolder::save(const fs::path& run, const reproduce::Outcome& outcome) {
  make_folder(run.parent_path());
  reproduce::save_outcome(outcome_file(run), outcome);
}

void ExperimentFolder::publish(const reproduce::Findings& findings) const {
  make_folder(path_);
  write_file(results(), reproduce::results_json(findings));
  write_file(report(), reproduce::render(findings));
}

}  // namespace rectifier::api
