#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/console.h"
#include "rectifier/devices.h"

// How a command declares itself. Only parser.cpp knows the library that parses.
namespace rectifier::cli {

using Path = std::filesystem::path;

/// Where a parsed value goes. A bool is a flag, and a vector takes several values.
using Target = std::variant<bool*, std::string*, Path*, std::optional<std::string>*,
                            std::optional<Path>*, std::optional<int>*, std::optional<int64_t>*,
                            std::optional<double>*, std::vector<std::string>*, std::vector<Path>*>;

/// An option if its name starts with "--", and otherwise a positional. A plain string or path must
/// be given, as must a positional vector.
struct Argument {
  std::string name;
  /// What help shows after an option's name. The shell completes choices such as "mixed|fp32".
  std::string value;
  Target target;
  std::string help;
};

using Arguments = std::vector<Argument>;

inline Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Description {
  std::string name;
  std::string summary;
  std::string example;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual Description describe() const = 0;
  /// Bound to this object's members.
  virtual Arguments arguments() = 0;
  /// Returns the exit code.
  virtual int run(Console& console) = 0;

  bool json = false;                    ///< --json
  bool quiet = false;                   ///< --quiet
  const Compute* over_ranks = nullptr;  ///< set if the command spreads over ranks
};

using Commands = std::vector<std::unique_ptr<Command>>;

std::unique_ptr<Command> train_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> predict_command();
std::unique_ptr<Command> embed_command();
std::unique_ptr<Command> index_command();
std::unique_ptr<Command> search_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> import_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> preview_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> reproduce_command();
std::unique_ptr<Command> devices_command();
std::unique_ptr<Command> completion_command();

/// In the order of the help.
Commands all_commands();

/// Fills in the command that the words name and returns it. Returns null after printing help or
/// the version, and refuses a wrong call.
Command* parse(const Commands& commands, const std::vector<std::string>& words);

}  // namespace rectifier::cli
