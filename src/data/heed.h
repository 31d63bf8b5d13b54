#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

namespace rectifier::data {

/// Lets a caller stop work that a pool's threads share. The work calls this often, on any thread.
/// `check` runs a few times a second on the thread that made this, and what it throws is from then
/// on thrown on every thread.
class Heed {
 public:
  explicit Heed(std::function<void()> check = {}) : check_(std::move(check)) {}

  void operator()() const {
    if (stopped_) std::rethrow_exception(reason_);
    if (!check_ || std::this_thread::get_id() != owner_ || Clock::now() < due_) return;
    try {
      check_();
    } catch (...) {
      reason_ = std::current_exception();
      stopped_ = true;
      throw;
    }
    due_ = Clock::now() + std::chrono::milliseconds(50);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::function<void()> check_;
  std::thread::id owner_ = std::this_thread::get_id();
  mutable Clock::time_point due_;
  mutable std::exception_ptr reason_;
  mutable std::atomic<bool> stopped_{false};
};

}  // namespace rectifier::data
