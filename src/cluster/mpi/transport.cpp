#include "cluster/transport.h"

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "cluster/mpi/sums.h"
#include "cluster/mpi/watch.h"

namespace rectifier::cluster {
namespace {

using namespace std::chrono_literals;
using backend::Message;

/// MPI counts in 32 bits.
constexpr size_t longest_piece = size_t{1} << 28;
/// A short wait is part of a step and spins. A longer one leaves the core to others.
constexpr auto longest_spin = 50ms;
constexpr auto nap = 200us;
/// How often sums are moved along while the step goes on.
constexpr auto progress_interval = 1ms;
/// So few are waited for at once, and are not worth waking the second thread.
constexpr size_t few_numbers = 256;
/// What a rank gets to end its job after a failure.
constexpr int grace_ticks = 50;

/// The error with which MPI names `status`.
Failure failure_of(int status) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  return {.message = fmt::format("The link to another rank broke ({}); start again, with --resume "
                                 "for a run.",
                                 text.data())};
}

MPI_Comm own_channel() {
  MPI_Comm channel = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &channel);
  MPI_Comm_set_errhandler(channel, MPI_ERRORS_RETURN);
  return channel;
}

int ask_world(int (*question)(MPI_Comm, int*)) {
  int answer = 0;
  question(MPI_COMM_WORLD, &answer);
  return answer;
}

/// No call blocks inside MPI, so that a wait can end when a rank is lost. A second thread keeps the
/// watch and moves sums along while the first computes.
class Mpi final : public Transport {
 public:
  Mpi() = default;
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  ~Mpi() override {
    {
      const std::scoped_lock lock(mutex_);
      ending_ = true;
    }
    wake_.notify_one();
    thread_.join();
    if (all_leave()) {
      MPI_Finalize();
    } else {
      see_failure_shown();
    }
  }

  int index() const override { return index_; }
  int count() const override { return count_; }

  void check() override {
    const std::scoped_lock lock(mutex_);
    raise_failure();
  }

  void abandon(const Failure& failure) override {
    const std::scoped_lock lock(mutex_);
    job_ended_ = true;
    watch_.report(failure);
  }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    const std::scoped_lock lock(mutex_);
    raise_failure();
    std::vector<MPI_Request> requests;
    const auto post = [&](std::span<const Message> messages, const auto& start) {
      for (const auto& [peer, data, bytes] : messages) {
        for (size_t done = 0; done < bytes; done += longest_piece) {
          note(start(static_cast<char*>(data) + done,
                     static_cast<int>(std::min(longest_piece, bytes - done)), MPI_BYTE, peer, 0,
                     work_, &requests.emplace_back(MPI_REQUEST_NULL)));
        }
      }
    };
    post(receives, MPI_Irecv);
    post(sends, MPI_Isend);
    if (!wait([&] { return test(requests); }, true)) raise_failure();
  }

  void start_sum(float* values, size_t count) override {
    const std::scoped_lock lock(mutex_);
    raise_failure();
    sums_.add({values, count});
    advance_sums();
    if (count > few_numbers) wake_.notify_one();
  }

  void finish_sums() override {
    const std::scoped_lock lock(mutex_);
    if (!wait([&] { return advance_sums(); }, true)) raise_failure();
  }

 private:
  void raise_failure() const {
    if (watch_.failure()) watch_.failure()->raise();
  }

  void note(int status) {
    if (status != MPI_SUCCESS) watch_.report(failure_of(status));
  }

  // Each is true once all is done.
  bool test(std::vector<MPI_Request>& requests) {
    int done = 0;
    note(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done,
                     MPI_STATUSES_IGNORE));
    return done != 0 && !watch_.failure();
  }
  bool advance_sums() {
    note(sums_.advance());
    return sums_.done();
  }

  /// False after a failure.
  bool wait(FunctionRef<bool()> done, bool needs_all) {
    auto spin_until = std::chrono::steady_clock::now() + longest_spin;
    while (!watch_.failure()) {
      const size_t pieces = sums_.pieces_left();
      if (done()) return true;
      if (sums_.pieces_left() < pieces)
        spin_until = std::chrono::steady_clock::now() + longest_spin;
      watch_.keep(needs_all);
      if (std::chrono::steady_clock::now() < spin_until) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(nap);
      }
    }
    return false;
  }

  void keep_watch() {
    std::unique_lock lock(mutex_);
    while (!ending_) {
      const bool summing = !watch_.failure() && !advance_sums();
      watch_.keep(false);
      // The job may be waiting for a GPU that waits for the lost rank.
      if (watch_.failure() && !job_ended_ && ++ticks_stuck_ > grace_ticks) {
        see_failure_shown();
        _exit(1);
      }
      wake_.wait_for(lock, summing ? progress_interval : Watch::tick);
    }
  }

  bool all_leave() {
    if (watch_.failure()) return false;
    watch_.start_leaving();
    std::vector<MPI_Request> barrier(1);
    MPI_Ibarrier(parting_, barrier.data());
    return wait([&] { return test(barrier); }, false);
  }

  /// The first rank shows it. A launcher kills all ranks when one ends, so the others hold on.
  void see_failure_shown() const {
    const Failure& failure = *watch_.failure();
    if ((index_ == 0 && !job_ended_) || watch_.first_is_lost()) {
      std::fprintf(stderr, "%s%s\n", failure.kind == Failure::Kind::stopped ? "" : "error: ",
                   failure.message.c_str());
    } else if (index_ != 0) {
      std::this_thread::sleep_for(job_ended_ ? grace_ticks * Watch::tick + 2s : 2s);
    }
  }

  int index_ = ask_world(MPI_Comm_rank);
  int count_ = ask_world(MPI_Comm_size);
  MPI_Comm work_ = own_channel();
  MPI_Comm parting_ = own_channel();

  std::mutex mutex_;  // over every call of MPI, and all below
  std::condition_variable wake_;
  Watch watch_{own_channel(), index_, count_};
  Sums sums_{own_channel(), index_, count_};
  bool job_ended_ = false;
  bool ending_ = false;
  int ticks_stuck_ = 0;
  std::thread thread_{[this] { keep_watch(); }};
};

std::unique_ptr<Transport> join() {
  int started = 0;
  MPI_Initialized(&started);
  if (started != 0) return nullptr;
  // On one machine shared memory does everything, and TCP would only open ports and complain.
  const std::string here = environment("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (!here.empty() && here == environment("OMPI_COMM_WORLD_SIZE")) {
    setenv("OMPI_MCA_btl", "^tcp", 0);
  }
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted);
  if (granted < MPI_THREAD_SERIALIZED) refuse("This MPI allows no threads; use Open MPI 4 or 5.");
  return std::make_unique<Mpi>();
}

std::filesystem::path library() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(MPI_Init_thread), &found);
  return found.dli_fname;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const MpiModule rectifier_mpi_module{join, library};

}  // namespace rectifier::cluster
