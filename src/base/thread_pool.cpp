#include "base/thread_pool.h"

#ifdef __linux__
#include <sched.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/control_groups.h"
#include "base/error.h"

namespace rectifier {
namespace {

using Clock = std::chrono::steady_clock;

// Loops follow each other within microseconds, and waking a sleeper takes tens of them.
constexpr auto spin_time = std::chrono::microseconds(300);

thread_local int current_worker = 0;
thread_local bool busy = false;

void relax() {
#ifdef __x86_64__
  _mm_pause();
#else
  std::this_thread::yield();
#endif
}

class BusyScope {
 public:
  BusyScope() : was_busy_(std::exchange(busy, true)) {}
  ~BusyScope() { busy = was_busy_; }

 private:
  bool was_busy_;
};

/// Decaying momentum drifts into denormals, which cost a hundred cycles each on some x86 cores.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040U); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#endif
};

}  // namespace

int available_cores() {
  auto cores = static_cast<int64_t>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) cores = CPU_COUNT(&mask);
  cores = std::min<int64_t>(cores, control_group_allowance().cores.value_or(cores));
#endif
  return static_cast<int>(std::clamp<int64_t>(cores, 1, ThreadPool::max_threads));
}

ThreadPool::ThreadPool(int threads) {
  if (threads < 0 || threads > max_threads) {
    refuse("--threads must be from 1 to {}, not {}.", max_threads, threads);
  }
  if (threads == 0) threads = available_cores();
  try {
    for (int worker = 1; worker < threads; ++worker) {
      workers_.emplace_back([this, worker] { work(worker); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("Cannot start {} threads ({}); give a smaller --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (auto& worker : workers_) worker.join();
}

bool ThreadPool::inside() { return busy; }

void ThreadPool::parallel_for(int64_t count, Body body) {
  [[maybe_unused]] const FlushDenormals flush;
  if (busy) {
    const int worker = current_worker < size() ? current_worker : 0;
    for (int64_t index = 0; index < count; ++index) body(index, worker);
    return;
  }
  if (count <= 0) return;

  const std::scoped_lock caller(caller_mutex_);
  body_ = &body;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  if (count > 1 && sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }
  share_loop(0);
  const auto patience = Clock::now() + spin_time;
  while (unfinished_ > 0) {
    Clock::now() < patience ? relax() : std::this_thread::yield();
  }
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::share_loop(int worker) {
  const BusyScope scope;
  [[maybe_unused]] const FlushDenormals flush;
  // A claim keeps the loop open, so body_ and count_ are read only after one succeeds.
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    try {
      (*body_)(count_ - left, worker);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
    --unfinished_;
    left = unclaimed_;
  }
}

std::future<void> ThreadPool::submit(std::function<void()> task) {
  std::packaged_task<void()> packaged(std::move(task));
  auto done = packaged.get_future();
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(packaged));
    ++queued_;
  }
  wake_.notify_one();
  return done;
}

void ThreadPool::wait(std::future<void>& task) {
  while (task.wait_for(std::chrono::seconds(0)) != std::future_status::ready && run_task()) {
  }
  task.get();
}

bool ThreadPool::run_task() {
  std::packaged_task<void()> task;
  {
    const std::scoped_lock lock(mutex_);
    if (tasks_.empty()) return false;
    task = std::move(tasks_.front());
    tasks_.pop_front();
    --queued_;
  }
  const BusyScope scope;
  task();
  return true;
}

void ThreadPool::work(int worker) {
  current_worker = worker;
  const auto has_work = [this] { return unclaimed_ > 0 || queued_ > 0 || stopping_; };
  while (!stopping_) {
    if (unclaimed_ > 0) {
      share_loop(worker);
    } else if (queued_ > 0) {
      run_task();
    } else {
      const auto patience = Clock::now() + spin_time;
      while (!has_work() && Clock::now() < patience) relax();
      if (has_work()) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, has_work);
      --sleepers_;
    }
  }
}

}  // namespace rectifier
