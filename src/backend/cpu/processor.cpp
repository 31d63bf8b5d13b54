#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "backend/cpu/cpu.h"
#include "backend/cpu/direct.h"
#include "base/environment.h"
#include "base/names.h"

namespace rectifier::backend::cpu {
namespace {

std::vector<std::string> isa_names() { return {"baseline", "avx2", "avx512", "avx512-bf16"}; }

/// The position in `names` of a variable's value, or `unset`.
size_t read_choice(const char* variable, const std::vector<std::string>& names, size_t unset) {
  const std::string value = environment(variable);
  if (value.empty()) return unset;
  return index_of_name(value, names, fmt::format("value of {}", variable));
}

std::string processor_name() {
  std::ifstream information("/proc/cpuinfo");
  for (std::string line; std::getline(information, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "CPU";
}

}  // namespace

Settings settings_from_environment() {
  static const Isa isa = [] {
    const auto limit = static_cast<Isa>(
        read_choice("RECTIFIER_MAX_ISA", isa_names(), static_cast<size_t>(Isa::avx512_bf16)));
    limit_direct(limit);
    return std::min(limit, best_isa());
  }();
  return {isa,
          static_cast<Winograd>(read_choice("RECTIFIER_WINOGRAD", {"auto", "never", "always"}, 0))};
}

std::string describe_processor() {
  return fmt::format("{}, {} cores, {}", processor_name(), available_cores(),
                     isa_names()[static_cast<size_t>(settings_from_environment().isa)]);
}

}  // namespace rectifier::backend::cpu
