#include "cli/arguments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "cli/numbers.h"
#include "rectifier/names.h"

namespace rectifier::cli {

Arguments threads_argument(std::optional<int>& threads) {
  return {{"--threads", "N", &threads, "Threads to use (default: every core)"}};
}

Arguments compute_arguments(Compute& compute) {
  return Arguments{
             {"--device", "auto|cpu|cuda", &compute.device, "cuda:N picks a GPU (default: auto)"},
             {"--precision", "mixed|fp32", &compute.precision,
              "Of the products (default: mixed)"}} +
         threads_argument(compute.threads);
}

Arguments rank_arguments(Command& command, Compute& compute) {
  command.over_ranks = &compute;
  Arguments arguments = compute_arguments(compute);
  arguments.front().help = "cuda:N picks a GPU, and cuda:0,1,2 uses several (default: auto)";
  return arguments;
}

Arguments parallel_argument(std::optional<std::string>& parallel) {
  return {{"--parallel", "data|hybrid|he|towers", &parallel,
           "How ranks share the network (default: data or hybrid, whichever moves fewer bytes)"}};
}

Arguments network_arguments(NetworkChanges& changes) {
  return {{"--size", "N|HxW", &changes.size, "The network's input, in pixels"},
          {"--width", "FACTOR", &changes.width, "Multiply the hidden layers' channels"},
          {"--activation", "NAME", &changes.activation, "Replace the network's activation"},
          {"--init", "NAME", &changes.init, "Replace the network's initialisation"}};
}

Arguments step_arguments(std::optional<std::string>& mode, std::optional<int>& batch) {
  return {{"--mode", "train|infer", &mode, "The kind of step (default: train)"},
          {"--batch", "N", &batch, "Images a step (default: 128)"}};
}

Arguments split_arguments(SplitChoice& split) {
  return {{"--split", "FILE", &split.file, "Use a run's split.csv again"},
          {"--group", "PATTERN", &split.group,
           "Keep images on one side of the split if this regular expression finds the same text "
           "in their paths"}};
}

Arguments image_arguments(Path& model, std::vector<Path>& paths, bool& strict) {
  return {{"MODEL", "", &model, "A model file, or a run for its best model"},
          {"PATH", "", &paths, "Images, or folders of them at any depth"},
          {"--strict", "", &strict, "Stop at the first unreadable file"}};
}

Arguments protocol_arguments(TestProtocol& protocol, std::optional<std::string>& scales) {
  return {{"--views", "center|ten|map|dense", &protocol.views,
           "What the network is shown (default: center, or dense with --scales)"},
          {"--scales", "N,N...", &scales, "Short sides to average over (default: the model's)"},
          {"--with", "MODEL", &protocol.with, "Average with this model; may be repeated"}};
}

std::vector<int> parse_scales(const std::optional<std::string>& text) {
  if (!text) return {};
  std::string words = *text;
  std::ranges::replace(words, ',', ' ');
  std::istringstream stream(words);
  std::vector<int> scales;
  for (std::string word; stream >> word;) scales.push_back(parse_number<int>(word, "--scales"));
  if (scales.empty()) throw InputError("--scales is empty; give short sides, as in 256,384,480.");
  return scales;
}

Arguments output_arguments(Command& command) {
  return {{"--json", "", &command.json, "Print the result as JSON"},
          {"--quiet", "", &command.quiet, "Show no progress, only warnings"}};
}

std::string network_choices() {
  return fmt::format("a TOML file or a preset: {}", fmt::join(network_names(), ", "));
}

void refuse_given(const Arguments& arguments, const std::string& reason) {
  const auto is_given = [](const auto* target) {
    if constexpr (requires { target->empty(); }) {
      return !target->empty();
    } else {
      return static_cast<bool>(*target);
    }
  };
  for (const Argument& argument : arguments) {
    if (std::visit(is_given, argument.target)) {
      throw InputError(fmt::format("{} would do nothing {}; leave it out.", argument.name, reason));
    }
  }
}

}  // namespace rectifier::cli
