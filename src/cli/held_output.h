#pragma once

#include <cstdio>

namespace rectifier::cli {

/// Keeps standard output in a temporary file while it lives, and writes it after every message.
/// mpirun moves the start of a line to standard error if a message comes while it holds half of
/// one.
class HeldOutput {
 public:
  HeldOutput();
  ~HeldOutput();
  HeldOutput(const HeldOutput&) = delete;
  HeldOutput& operator=(const HeldOutput&) = delete;

 private:
  std::FILE* file_;
  int real_output_;
};

}  // namespace rectifier::cli
