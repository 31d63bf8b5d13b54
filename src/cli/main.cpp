#include <csignal>
#include <cstdio>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/held_output.h"
#include "cli/launcher.h"
#include "cli/signals.h"
#include "rectifier/ranks.h"

namespace rectifier::cli {
namespace {

constexpr int wrong_call = 2;
constexpr int failure = 1;
constexpr int signal_base = 128;

/// Only the first rank speaks, for all of them.
bool speaks = true;

class SilentConsole final : public Console {
 public:
  SilentConsole() : Console(true) {}

  void warning(const std::string& /*message*/) override {}
  void print(std::string_view /*text*/) override {}
};

int run(const std::vector<std::string>& words, std::optional<HeldOutput>& held) {
  const Commands commands = all_commands();
  if (!words.empty() && words.front() == completion_request) {
    for (const std::string& word : completions(commands, std::span(words).subspan(1))) {
      std::puts(word.c_str());
    }
    return 0;
  }
  Command* command = parse(commands, words);
  if (command == nullptr) return 0;
  catch_stop_signals();
  if (command->over_ranks != nullptr) {
    const size_t devices = listed_devices(command->over_ranks->device.value_or("auto")).size();
    if (devices > 1 && this_rank().count == 1) return launch_ranks(devices, words);
    speaks = this_rank().index == 0;
    if (speaks && this_rank().count > 1) held.emplace();
  }
  const auto console =
      speaks ? std::make_unique<Console>(command->quiet) : std::make_unique<SilentConsole>();
  int code = 0;
  const auto job = [&] { code = command->run(*console); };
  command->over_ranks != nullptr ? run_on_ranks(command->describe().name, job) : job();
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
  if (stop_signal() == SIGPIPE) return signal_base + SIGPIPE;
  throw Error("Cannot write to standard output; free some space or write elsewhere.");
}

int report(const char* prefix, const char* message, int code) {
  if (speaks) print_message(prefix, message);
  return code;
}

}  // namespace
}  // namespace rectifier::cli

int main(int count, char** words) {
  using namespace rectifier;
  using namespace rectifier::cli;
  std::optional<HeldOutput> held;
  try {
    return run({words + 1, words + count}, held);
  } catch (const Stopped& stopped) {
    // A reader that has had enough, such as `head`, is not worth a message.
    if (stop_signal() == SIGPIPE) return signal_base + SIGPIPE;
    // The signal may have gone to another rank.
    return report("", stopped.what(), signal_base + (stop_signal() != 0 ? stop_signal() : SIGTERM));
  } catch (const InputError& error) {
    return report("error: ", error.what(), wrong_call);
  } catch (const std::bad_alloc&) {
    return report("error: ", "Memory ran out; try a smaller --batch or --size.", failure);
  } catch (const std::exception& error) {
    return report("error: ", error.what(), failure);
  }
}
