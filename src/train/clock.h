#pragma once

#include <chrono>

namespace rectifier::train {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Keeps progress reports, and the waits for a device that they need, to a few a second.
class Ticker {
 public:
  /// True the first time, and then once in each interval.
  bool due() {
    if (ticked_ && since_tick_.seconds() < interval) return false;
    ticked_ = true;
    since_tick_.restart();
    return true;
  }

 private:
  static constexpr double interval = 0.25;
  Stopwatch since_tick_;
  bool ticked_ = false;
};

}  // namespace rectifier::train
