#include "cli/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <string_view>

namespace rectifier::cli {
namespace {

// `timeout` and job schedulers signal both the process and its group, so one request can arrive
// twice.
constexpr int64_t repeat_milliseconds = 1000;

std::atomic<int> noted_signal{0};
std::atomic<int64_t> noted_at{0};

void note(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (noted_signal == 0) {
    noted_at = now;
    noted_signal = signal;
  } else if (signal != SIGPIPE && now - noted_at >= repeat_milliseconds) {
    _exit(128 + signal);
  }
}

/// Models, indexes and archives are mapped, and a page that is gone cannot be reported as an error.
void end_on_lost_page(int /*signal*/) {
  constexpr std::string_view message =
      "error: A model, index, archive or cache file was cut short, or its disk failed, while it "
      "was in use; run the command again, or resume the run.\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(1);
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGPIPE}) sigaction(signal, &action, nullptr);
  // Under nohup a hang-up stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  // A file past the size limit then fails to write like one on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, end_on_lost_page);
}

int stop_signal() { return noted_signal; }

}  // namespace rectifier::cli
