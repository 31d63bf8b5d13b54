#include "cli/completion.h"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <ranges>
#include <utility>

#include "rectifier/names.h"

namespace rectifier::cli {
namespace {

// The scripts ask the program at each Tab, so they never fall behind its options.

// Bash makes a word of the '=' in --device=cpu, and also of each ':'.
constexpr std::string_view bash_script = R"sh(_rectifier() {
  local word words=() lines
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do [[ $word == = ]] || words+=("$word"); done
  mapfile -t lines < <("${1/#\~/$HOME}" __complete "${words[@]}" "$2" 2>/dev/null)
  COMPREPLY=("${lines[@]:1}")
  [[ ${lines[0]} == files ]] && compopt -o default 2>/dev/null
  return 0
}
complete -F _rectifier rectifier
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef rectifier
_rectifier() {
  local -a before=("${(@)words[2,CURRENT-1]}") lines
  compset -P 1 '--*=' && before+=("${IPREFIX%=}")
  lines=("${(@f)$(${~words[1]} __complete "${before[@]}" "$PREFIX" 2>/dev/null)}")
  compadd -- "${(@)lines[2,-1]}"
  [[ $lines[1] == files ]] && _files
  (( compstate[nmatches] ))
}
if [[ $funcstack[1] == _rectifier ]]; then _rectifier; else compdef _rectifier rectifier; fi
)sh";

constexpr std::string_view fish_script = R"sh(function __rectifier_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l lines ($words[1] __complete $words[2..] "$last" 2>/dev/null)
    string join \n -- $lines[2..]
    test "$lines[1]" = files; and __fish_complete_path "$last"
end
complete -c rectifier -f -a '(__rectifier_complete)'
)sh";

struct Offer {
  std::vector<std::string> words;
  bool files = false;
};

Offer values_of(const Argument& argument) {
  const std::string& kind = argument.value.empty() ? argument.name : argument.value;
  if (argument.name == "--recipe") return {recipe_names(), true};
  if (kind.starts_with("NET")) return {network_names(), true};
  if (std::islower(static_cast<unsigned char>(kind.front())) != 0) {
    Offer choices;
    for (const auto choice : kind | std::views::split('|')) {
      choices.words.emplace_back(choice.begin(), choice.end());
    }
    return choices;
  }
  const auto is_text = []<class Value>(Value*) { return !requires(Value value) { *value + 1; }; };
  return {.files = std::visit(is_text, argument.target)};
}

/// `words` follow the command's name.
Offer offer_for(const Arguments& arguments, std::span<const std::string> words) {
  const Argument* awaits_value = nullptr;
  size_t position = 0;
  for (const std::string& word : words.first(words.size() - 1)) {
    if (std::exchange(awaits_value, nullptr) != nullptr) continue;
    const auto named = std::ranges::find(arguments, word, &Argument::name);
    if (!word.starts_with('-')) {
      ++position;
    } else if (named != arguments.end() && !std::holds_alternative<bool*>(named->target)) {
      awaits_value = &*named;
    }
  }
  if (awaits_value != nullptr) return values_of(*awaits_value);

  Offer options{{"--help"}};
  std::vector<const Argument*> positionals;
  for (const Argument& argument : arguments) {
    if (argument.name.starts_with("--")) {
      options.words.push_back(argument.name);
    } else {
      positionals.push_back(&argument);
    }
  }
  if (words.back().starts_with('-') || positionals.empty()) return options;
  return values_of(*positionals[std::min(position, positionals.size() - 1)]);
}

Offer offer_for(const Commands& commands, std::span<const std::string> words) {
  if (words.size() == 1 && words.front().starts_with('-')) return {{"--help", "--version"}};
  const bool wants_command = words.size() == 1 || words.front() == "help";
  Offer names;
  for (const auto& command : commands) {
    const std::string name = command->describe().name;
    if (wants_command) {
      names.words.push_back(name);
    } else if (name == words.front()) {
      return offer_for(command->arguments(), words.subspan(1));
    }
  }
  return names;
}

class Completion : public Command {
 public:
  Description describe() const override {
    return {"completion", "Print the script with which a shell completes commands and options",
            "source <(rectifier completion bash)"};
  }

  Arguments arguments() override { return {{"SHELL", "bash|zsh|fish", &shell_, "Your shell"}}; }

  int run(Console& console) override {
    require_known(shell_, {"bash", "zsh", "fish"}, "shell");
    console.print(shell_ == "bash" ? bash_script : (shell_ == "zsh" ? zsh_script : fish_script));
    return 0;
  }

 private:
  std::string shell_;
};

}  // namespace

std::vector<std::string> completions(const Commands& commands, std::span<const std::string> words) {
  if (words.empty()) return {};
  const Offer offer = offer_for(commands, words);
  std::vector<std::string> lines{offer.files ? "files" : "words"};
  std::ranges::copy_if(offer.words, std::back_inserter(lines),
                       [&](const std::string& word) { return word.starts_with(words.back()); });
  return lines;
}

std::unique_ptr<Command> completion_command() { return std::make_unique<Completion>(); }

}  // namespace rectifier::cli
