#include "cli/program.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace rectifier::test {

Process::Process(const std::filesystem::path& folder, const std::string& words,
                 const std::string& before) {
  const std::string script = R"(cd "$1" && export RECTIFIER_CACHE="$1/.cache" && )"
                             R"(exec >"$2/out" 2>"$2/err"; )" +
                             before + "\nexec \"$0\" " + words;
  id_ = fork();
  if (id_ != 0) return;
  execlp("bash", "bash", "-c", script.c_str(), RECTIFIER_PROGRAM, folder.c_str(),
         logs_.path().c_str(), nullptr);
  _exit(127);
}

Process::~Process() {
  if (id_ <= 0) return;
  signal(SIGKILL);
  waitpid(id_, nullptr, 0);
}

bool Process::wait_for(const std::filesystem::path& file) const {
  while (!std::filesystem::exists(file)) {
    siginfo_t ended{};
    waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0) return std::filesystem::exists(file);
    usleep(500);
  }
  return true;
}

void Process::signal(int number) const {
  if (id_ > 0) kill(id_, number);
}

Ended Process::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_text(logs_ / "out"),
          read_text(logs_ / "err")};
}

std::string Program::output(const std::string& words) const {
  const Ended ended = run(words);
  EXPECT_EQ(ended.code, 0) << words << '\n' << ended.err;
  return ended.out;
}

void Program::expect_refusal(const std::string& words, const std::string& reason) const {
  const Ended ended = run(words);
  EXPECT_EQ(ended.code, 2) << words;
  EXPECT_EQ(ended.out, "") << words;
  EXPECT_THAT(ended.err, testing::HasSubstr(reason)) << words;
  EXPECT_THAT(ended.err, testing::ContainsRegex("(^|\n)error: [^\n]*\n$")) << words;
}

std::vector<std::string> Program::names_in(const std::string& folder) const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(at(folder))) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace rectifier::test
