#pragma once

#include <gmock/gmock.h>

#include <cstdlib>

#include "api/listener.h"
#include "rectifier/rectifier.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"

namespace rectifier::test {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

/// Small, quick runs on toy classes.
class Training : public testing::Test {
 protected:
  Training() { setenv("RECTIFIER_CACHE", (folder / "cache").c_str(), 1); }

  void write_data(const ToyClasses& classes = {{"a", 20}, {"b", 20}, {"c", 21}}) {
    write_toy_classes(folder / "data", classes);
  }

  TrainOptions options(const std::string& run, std::vector<std::string> settings = {}) const {
    return {.data = folder / "data",
            .out = folder / run,
            .model = "prelu-tiny",
            .changes = {.size = "16", .width = 0.25},
            .epochs = 4,
            .batch = 8,
            .settings = std::move(settings),
            .compute = compute};
  }

  Evaluation score(const fs::path& model) {
    return evaluate_model({.model = model, .data = folder / "data", .compute = compute}, heard);
  }

  /// Starts the run, and resumes it each time that it stops after `patience` steps.
  int train_in_pieces(const TrainOptions& options, int patience) {
    Listener first(patience);
    EXPECT_THROW(train_model(options, first), Stopped);
    for (int stops = 1;; ++stops) {
      try {
        Listener listener(patience);
        resume_training({options.out.value_or("")}, listener);
        return stops;
      } catch (const Stopped& stopped) {
        EXPECT_THAT(stopped.what(), HasSubstr("rectifier train --resume"));
      }
    }
  }

  void expect_same_models(const std::string& one, const std::string& other) const {
    for (const char* name : {"last.safetensors", "best.safetensors"}) {
      ASSERT_TRUE(fs::exists(folder / one / name));
      EXPECT_TRUE(read_text(folder / one / name) == read_text(folder / other / name)) << name;
    }
  }

  TemporaryFolder folder;
  Compute compute{.device = "cpu", .threads = 1};
  Listener heard;
};

}  // namespace rectifier::test
