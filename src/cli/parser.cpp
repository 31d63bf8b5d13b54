#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <type_traits>

#include "cli/command.h"
#include "cli/numbers.h"
#include "rectifier/names.h"

namespace rectifier::cli {
namespace {

bool is_option(const std::string& word) { return word.starts_with("--"); }

/// CLI11 would read a folder named "[2024]" as a list, and "{}" as an empty one. Such a word goes
/// through it behind this mark.
constexpr char literal_mark = '\x01';

void mark_literal(std::string& word) {
  if (word.starts_with('[') || word.starts_with('{') || word.starts_with(literal_mark)) {
    word.insert(0, 1, literal_mark);
  }
}

[[noreturn]] void refuse_empty(const std::string& name) {
  throw InputError(fmt::format("{} is empty; give it a value.", name));
}

template <class Value>
void store(Value& target, const std::string& text, const std::string& name) {
  if (text.empty()) refuse_empty(name);
  if constexpr (std::is_arithmetic_v<Value>) {
    target = parse_number<Value>(text, name);
  } else if constexpr (requires { target.has_value(); }) {
    store(target.emplace(), text, name);
  } else if constexpr (requires { target.emplace_back(); }) {
    store(target.emplace_back(), text, name);
  } else {
    target = text;
  }
}

void declare(CLI::App& app, const Argument& argument, bool* target) {
  app.add_flag(argument.name, *target, argument.help)->disable_flag_override();
}

template <class Value>
void declare(CLI::App& app, const Argument& argument, Value* target) {
  const auto store_all = [target, name = argument.name](const CLI::results_t& texts) {
    for (const std::string& text : texts)
      store(*target, text.substr(text.starts_with(literal_mark) ? 1 : 0), name);
    return true;
  };
  CLI::Option* option = app.add_option(argument.name, store_all, argument.help);
  constexpr bool optional = requires { target->has_value(); };
  constexpr bool several = requires { target->emplace_back(); };
  option->required(!optional && !(several && is_option(argument.name)));
  option->type_name(argument.value);
  option->option_text(argument.value.empty() ? " " : argument.value);
  if (several) option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (several && !is_option(argument.name)) option->expected(1, -1);
}

/// Refuses the first word that looks like an option and is none of `arguments`.
void require_known_options(const std::vector<std::string>& words, const Arguments& arguments,
                           const std::string& command) {
  std::vector<std::string> valid{"--help"};
  for (const Argument& argument : arguments) {
    if (is_option(argument.name)) valid.push_back(argument.name);
  }
  for (const std::string& word : words) {
    if (word == "--") return;
    const bool single_dash = word.size() > 1 && word[0] == '-' && std::isalpha(word[1]) != 0;
    if (word != "-h" && (is_option(word) || single_dash)) {
      require_known(word.substr(0, word.find('=')), valid, "option of " + command);
      // CLI11 would take the next word for the value.
      if (word.find('=') == word.size() - 1) refuse_empty(word.substr(0, word.size() - 1));
    }
  }
}

/// Returns false if it printed help instead.
bool parse_arguments(Command& command, std::vector<std::string> words) {
  const Description description = command.describe();
  const Arguments arguments = command.arguments();
  require_known_options(words, arguments, description.name);

  CLI::App app(description.summary, "rectifier " + description.name);
  app.set_help_flag("-h,--help", "Show this help");
  app.get_formatter()->enable_footer_formatting(false);
  app.footer("Example:\n  " + description.example);
  for (const Argument& argument : arguments) {
    std::visit([&](auto* target) { declare(app, argument, target); }, argument.target);
  }
  try {
    std::ranges::reverse(words);  // the order that CLI11 takes
    std::ranges::for_each(words, mark_literal);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return false;
  } catch (const CLI::ParseError& error) {
    std::string cause = error.what();
    std::erase(cause, literal_mark);
    throw InputError(fmt::format("{}; see 'rectifier {} --help'.", cause, description.name));
  }
  return true;
}

void print_overview(const Commands& commands) {
  fmt::print(
      "Rectifier turns a folder of labelled images into a classifier.\n\n"
      "Usage: rectifier COMMAND [OPTIONS]\n\nCommands:\n");
  for (const auto& command : commands) {
    const Description description = command->describe();
    fmt::print("  {:<12}{}\n", description.name, description.summary);
  }
  fmt::print(
      "\n'rectifier COMMAND --help' lists a command's options; --version shows the version.\n\n"
      "Example:\n  rectifier train photos/\n  rectifier predict runs/photos-1 new.jpg\n");
}

}  // namespace

Command* parse(const Commands& commands, const std::vector<std::string>& words) {
  if (words.empty()) {
    throw InputError("No command was given; 'rectifier --help' lists them.");
  }
  const std::string& first = words.front();
  if (first == "help" && words.size() > 1) return parse(commands, {words[1], "--help"});
  if (first == "--help" || first == "-h" || first == "help") {
    print_overview(commands);
    return nullptr;
  }
  if (first.starts_with('-')) {
    require_known(first, {"--help", "--version"}, "option before a command");
    fmt::print("rectifier {}\n", version());
    return nullptr;
  }
  std::vector<std::string> names;
  for (const auto& command : commands) names.push_back(command->describe().name);
  require_known(first, names, "command");
  Command& command = *commands[std::ranges::find(names, first) - names.begin()];
  return parse_arguments(command, {words.begin() + 1, words.end()}) ? &command : nullptr;
}

}  // namespace rectifier::cli
