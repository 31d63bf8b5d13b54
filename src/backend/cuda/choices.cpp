#include "backend/cuda/choices.h"

#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/files.h"

namespace rectifier::backend::cuda {

Choices::Choices(const std::string& setting, const std::filesystem::path& folder)
    : heading_("kernel choices 1: " + setting),
      file_(folder / fmt::format("{:016x}.txt", std::hash<std::string>{}(heading_))),
      machine_(read_file()) {}

std::optional<std::string> Choices::find(const std::string& problem) const {
  for (const Table* table : {&run_, &machine_}) {
    if (const auto found = table->find(problem); found != table->end()) return found->second;
  }
  return {};
}

void Choices::use(const std::string& problem, const std::string& job, bool timed) {
  run_[problem] = job;
  if (!timed) return;
  machine_ = read_file();  // another process may have added to it
  machine_[problem] = job;
  std::error_code unwritable;
  std::filesystem::create_directories(file_.parent_path(), unwritable);
  try {
    write_file(file_, print(machine_));
  } catch (const Error&) {
    return;  // without a cache, the next process times again
  }
}

std::string Choices::text() const { return print(run_); }

void Choices::restore(std::string_view text) {
  for (const auto& [problem, job] : parse(text)) run_[problem] = job;
}

Choices::Table Choices::parse(std::string_view text) const {
  std::istringstream lines{std::string(text)};
  std::string line;
  Table table;
  if (!std::getline(lines, line) || line != heading_) return table;
  while (std::getline(lines, line)) {
    const size_t tab = line.find('\t');
    if (tab != std::string::npos) table[line.substr(0, tab)] = line.substr(tab + 1);
  }
  return table;
}

std::string Choices::print(const Table& table) const {
  std::string text = heading_ + '\n';
  for (const auto& [problem, job] : table) text += fmt::format("{}\t{}\n", problem, job);
  return text;
}

Choices::Table Choices::read_file() const {
  std::ostringstream text;
  text << std::ifstream(file_).rdbuf();
  return parse(text.str());
}

}  // namespace rectifier::backend::cuda
