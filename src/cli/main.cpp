#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/signals.h"

namespace rectifier::cli {
namespace {

constexpr int wrong_call = 2;
constexpr int failure = 1;
constexpr int signal_base = 128;

int run(const std::vector<std::string>& words) {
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
  Console console(command->quiet);
  const int code = command->run(console);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
  if (stop_signal() == SIGPIPE) return signal_base + SIGPIPE;
  throw Error("Cannot write to standard output; free some space or write elsewhere.");
}

int report(const char* prefix, const char* message, int code) {
  print_message(prefix, message);
  return code;
}

}  // namespace
}  // namespace rectifier::cli

int main(int count, char** words) {
  using namespace rectifier;
  using namespace rectifier::cli;
  try {
    return run({words + 1, words + count});
  } catch (const Stopped& stopped) {
    // A reader that has had enough, such as `head`, is not worth a message.
    if (stop_signal() != SIGPIPE) print_message("", stopped.what());
    return signal_base + stop_signal();
  } catch (const InputError& error) {
    return report("error: ", error.what(), wrong_call);
  } catch (const std::bad_alloc&) {
    return report("error: ", "Memory ran out; try a smaller --batch or --size.", failure);
  } catch (const std::exception& error) {
    return report("error: ", error.what(), failure);
  }
}
