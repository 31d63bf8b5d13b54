#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rectifier/error.h"

namespace rectifier {

/// How far a long task has come, in images.
struct Progress {
  std::string task;  ///< "Training", "Reading images"
  int64_t done = 0;
  int64_t total = 0;
  std::string detail;  ///< "epoch 3/10, loss 1.204"; may be empty
};

/// How a model did on labelled images. Errors and accuracies are fractions.
struct Scores {
  int64_t images = 0;
  double loss = 0;  ///< the mean cross-entropy
  double top1_error = 0;
  std::optional<double> top5_error;  ///< none up to five classes
  double balanced_accuracy = 0;      ///< the mean accuracy of the classes that have images
};

/// One row of metrics.csv.
struct Epoch {
  int number = 0;  ///< from 1
  double lr = 0;   ///< of the epoch's last step
  double train_loss = 0;
  double train_top1_error = 0;
  std::optional<Scores> validation;  ///< none if there were too few images to hold any out
  double images_per_second = 0;      ///< in training steps, waiting for data included
  double data_wait = 0;              ///< the share of that time spent waiting for data
  double seconds = 0;                ///< training and validation
};

/// Hears what a job does, and can stop it. Every call comes on the thread that started the job.
class Observer {
 public:
  virtual ~Observer() = default;

  /// A choice that the job made, or a fact about its input.
  virtual void notice(const std::string& /*message*/) {}
  /// Something that the user should look into.
  virtual void warning(const std::string& /*message*/) {}
  /// Comes at most a few times a second, and once more when the task is done.
  virtual void progress(const Progress& /*progress*/) {}
  virtual void epoch_ended(const Epoch& /*epoch*/, int /*epochs*/) {}
  /// Asked between steps. True makes the job save what it can and throw Stopped.
  virtual bool stop_requested() { return false; }
};

/// The job ended early because its observer asked. For a run, the message says how to resume.
class Stopped : public Error {
 public:
  using Error::Error;
};

}  // namespace rectifier
