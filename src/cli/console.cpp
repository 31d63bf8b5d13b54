#include "cli/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cli/signals.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto line_interval = 10s;  // between plain progress lines
constexpr int widest_bar = 30;
constexpr int narrowest_bar = 8;

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// A run goes on, and can still save, when its terminal has gone; so failure is ignored.
void write_error(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

void print_message(std::string_view prefix, std::string_view message) {
  write_error(fmt::format("{}{}\n", prefix, printable(message)));
}

Console::Console(bool quiet) : quiet_(quiet), terminal_(is_terminal()) {}

Console::~Console() { erase_bar(); }

void Console::notice(const std::string& message) {
  if (quiet_) return;
  erase_bar();
  show(printable(message) + '\n');
  last_line_ = Clock::now();
}

void Console::warning(const std::string& message) {
  erase_bar();
  print_message("warning: ", message);
}

void Console::progress(const Progress& progress) {
  if (quiet_) return;
  const auto now = Clock::now();
  if (progress.task != task_ || progress.done < first_done_) {
    task_ = progress.task;
    first_done_ = progress.done;
    task_start_ = last_line_ = now;
  }
  if (progress.done >= progress.total) {
    erase_bar();
    task_.clear();
  } else if (terminal_) {
    draw_bar(progress);
  } else if (now - last_line_ >= line_interval) {
    notice(fmt::format("{}: {}", task_, status(progress)));
  }
}

void Console::epoch_ended(const Epoch& epoch, int epochs) {
  const auto& scores = epoch.validation;
  const std::string validation = scores ? fmt::format(", validation loss {:.4f}, accuracy {}",
                                                      scores->loss, percent(1 - scores->top1_error))
                                        : "";
  notice(fmt::format("Epoch {:>{}}/{}: loss {:.4f}{}, {:.0f} images/s, {}", epoch.number,
                     fmt::formatted_size("{}", epochs), epochs, epoch.train_loss, validation,
                     epoch.images_per_second, duration(epoch.seconds)));
}

bool Console::stop_requested() { return stop_signal() != 0; }

void Console::print(std::string_view text) {
  erase_bar();
  std::fwrite(text.data(), 1, text.size(), stdout);  // main() reports a failure
}

void Console::show(const std::string& text) { write_error(text); }

std::string Console::status(const Progress& progress) const {
  std::string text = fmt::format("{}%", 100 * progress.done / progress.total);
  const std::chrono::duration<double> elapsed = Clock::now() - task_start_;
  if (progress.done > first_done_) {
    const double rate = static_cast<double>(progress.done - first_done_) / elapsed.count();
    text += fmt::format(", {:.0f}/s, {} left", rate,
                        duration(static_cast<double>(progress.total - progress.done) / rate));
  }
  return progress.detail.empty() ? text : fmt::format("{}, {}", text, progress.detail);
}

void Console::draw_bar(const Progress& progress) {
  const std::string text = status(progress);
  const int columns = terminal_columns() - 1;
  const int room = columns - static_cast<int>(task_.size() + text.size()) - 2;
  const int width = std::clamp(room, narrowest_bar, widest_bar);
  const auto filled = static_cast<int>(width * progress.done / progress.total);
  const std::string line =
      fmt::format("{} {:█<{}}{:░<{}} {}", task_, "", filled, "", width - filled, text);
  show(fmt::format("\r{:.{}}\x1b[K", line, columns));
  bar_shown_ = true;
}

void Console::erase_bar() {
  if (bar_shown_) show("\r\x1b[K");
  bar_shown_ = false;
}

}  // namespace rectifier::cli
