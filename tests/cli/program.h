#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "support/temporary_folder.h"
#include "support/toy_data.h"

// Drives the built program as a user's shell would.
namespace rectifier::test {

struct Ended {
  int code = 0;  ///< minus the signal, if one ended the program
  std::string out;
  std::string err;
};

class Process {
 public:
  /// `words` are the arguments, as a shell reads them. `before` may hold commands such as ulimit.
  Process(const std::filesystem::path& folder, const std::string& words,
          const std::string& before = "");
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// False if the program ends first.
  bool wait_for(const std::filesystem::path& file) const;
  void signal(int number) const;
  Ended wait();

 private:
  TemporaryFolder logs_;
  pid_t id_ = 0;
};

/// A working folder with three toy classes in `data`.
class Program : public testing::Test {
 protected:
  Program() { write_toy_classes(at("data"), {{"a", 20}, {"b", 20}, {"c", 21}}); }

  std::filesystem::path at(const std::string& name) const { return folder_ / name; }
  Ended run(const std::string& words, const std::string& before = "") const {
    return Process(folder_.path(), words, before).wait();
  }
  /// Standard output, of a call that must succeed.
  std::string output(const std::string& words) const;
  /// Expects exit code 2 and one line that holds `reason`.
  void expect_refusal(const std::string& words, const std::string& reason) const;
  std::vector<std::string> names_in(const std::string& folder) const;

  /// A small, quick run; add --out.
  const std::string quick_train =
      "train data --model prelu-tiny --size 16 --width 0.25 --batch 8 --device cpu --threads 1 ";

 private:
  TemporaryFolder folder_;
};

}  // namespace rectifier::test
