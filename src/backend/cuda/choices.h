#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace rectifier::backend::cuda {

/// Which job won the timing of each problem, kept for the machine and for a run. As text it is a
/// line that names the format, the GPU and the libraries, then "problem<tab>job" a line.
class Choices {
 public:
  /// `setting` is all that the timings depend on. The machine's choices are a file in `folder`.
  Choices(const std::string& setting, const std::filesystem::path& folder);

  std::optional<std::string> find(const std::string& problem) const;
  /// Notes that this process uses `job`. A choice that was just timed is also kept for the machine.
  void use(const std::string& problem, const std::string& job, bool timed);

  /// The choices used or restored so far.
  std::string text() const;
  /// Puts these choices before the machine's. Those from another setting are left out, since they
  /// cannot give the same arithmetic here.
  void restore(std::string_view text);

 private:
  using Table = std::map<std::string, std::string>;

  Table parse(std::string_view text) const;
  std::string print(const Table& table) const;
  Table read_file() const;

  std::string heading_;
  std::filesystem::path file_;
  Table machine_;
  Table run_;
};

}  // namespace rectifier::backend::cuda
