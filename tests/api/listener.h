#pragma once

#include <cstdint>
#include <string>

#include "rectifier/observer.h"

namespace rectifier::test {

/// Collects what a job says, and stops it when it has asked `patience` times.
struct Listener : Observer {
  explicit Listener(int64_t questions = INT64_MAX) : patience(questions) {}

  void notice(const std::string& message) override { notices += message + '\n'; }
  void warning(const std::string& message) override { warnings += message + '\n'; }
  bool stop_requested() override { return --patience <= 0; }

  int64_t patience;
  std::string notices;
  std::string warnings;
};

}  // namespace rectifier::test
