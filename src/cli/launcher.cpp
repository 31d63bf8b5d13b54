#include "cli/launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "cli/signals.h"
#include "rectifier/error.h"
#include "rectifier/ranks.h"

namespace rectifier::cli {
namespace {

constexpr int not_started = 127;
constexpr int signal_base = 128;

[[noreturn]] void become(std::vector<std::string> command) {
  // mpirun answers Ctrl-C by killing the ranks before they can save, so it must not hear one.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  std::signal(SIGTTOU, SIG_IGN);
  std::vector<char*> pointers;
  for (std::string& word : command) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execvp(pointers.front(), pointers.data());
  _exit(not_started);
}

}  // namespace

int launch_ranks(size_t count, const std::vector<std::string>& words) {
  std::vector<std::string> command{mpi_launcher(), "--allow-run-as-root", "--oversubscribe"};
  command.insert(command.end(), {"--bind-to", "none", "--stdin", "none", "--host", "localhost"});
  command.insert(command.end(), {"-n", std::to_string(count)});
  command.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  command.insert(command.end(), words.begin(), words.end());

  unsetenv("RECTIFIER_ALONE");
  const pid_t launcher = fork();
  if (launcher == 0) become(std::move(command));
  int status = 0;
  bool passed_on = false;
  while (launcher > 0 && waitpid(launcher, &status, WNOHANG) == 0) {
    if (stop_signal() != 0 && !passed_on) passed_on = kill(launcher, SIGUSR1) == 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (launcher < 0 || (WIFEXITED(status) && WEXITSTATUS(status) == not_started)) {
    throw InputError(
        "Several devices need Open MPI's mpirun, which did not start; put it on PATH.");
  }
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : signal_base + WTERMSIG(status);
  return code > signal_base && passed_on ? signal_base + stop_signal() : code;
}

}  // namespace rectifier::cli
