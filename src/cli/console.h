#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "rectifier/observer.h"

namespace rectifier::cli {

/// Writes one line to standard error.
void print_message(std::string_view prefix, std::string_view message);

/// Shows a job on standard error: a bar on a terminal, and a line now and then elsewhere.
class Console : public Observer {
 public:
  /// A quiet console shows only warnings.
  explicit Console(bool quiet);
  ~Console() override;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  void notice(const std::string& message) override;
  void warning(const std::string& message) override;
  void progress(const Progress& progress) override;
  void epoch_ended(const Epoch& epoch, int epochs) override;
  bool stop_requested() override;

  /// Writes a result to standard output.
  virtual void print(std::string_view text);

 protected:
  /// Writes to standard error.
  virtual void show(const std::string& text);
  void erase_bar();

 private:
  using Clock = std::chrono::steady_clock;

  std::string status(const Progress& progress) const;
  void draw_bar(const Progress& progress);

  bool quiet_;
  bool terminal_;
  bool bar_shown_ = false;
  std::string task_;
  int64_t first_done_ = 0;
  Clock::time_point task_start_;
  Clock::time_point last_line_;
};

}  // namespace rectifier::cli
