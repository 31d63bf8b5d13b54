#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace rectifier {

/// The cores that this process may use, by its affinity mask and its container's quota.
int available_cores();

/// The one pool that serves kernels, oneDNN and decoding. Loops come first; background tasks fill
/// the time between them. Denormal numbers are flushed to zero inside loops.
class ThreadPool {
 public:
  using Body = FunctionRef<void(int64_t index, int worker)>;
  static constexpr int max_threads = 1024;

  /// `threads` counts the calling thread; 0 means available_cores().
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Runs `body` for every index below `count` and waits. `worker` is below size(), and no two
  /// calls have the same one at once. The first exception is rethrown. Called from a loop or a
  /// background task, it runs on that thread alone.
  void parallel_for(int64_t count, Body body);

  /// True on a thread that is inside a loop or a background task.
  static bool inside();

  /// Queues a short task, first in first out. Collect it with wait().
  std::future<void> submit(std::function<void()> task);

  /// Runs queued tasks on this thread until `task` is done, and rethrows its exception.
  void wait(std::future<void>& task);

 private:
  void work(int worker);
  void share_loop(int worker);
  bool run_task();
  void stop();

  std::vector<std::thread> workers_;
  std::mutex caller_mutex_;  // one loop at a time

  std::mutex mutex_;  // guards tasks_, error_ and sleep
  std::condition_variable wake_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::exception_ptr error_;
  std::atomic<int64_t> queued_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};

  const Body* body_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> unclaimed_{0};
  alignas(64) std::atomic<int64_t> unfinished_{0};
};

}  // namespace rectifier
