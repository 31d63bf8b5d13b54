#include "base/control_groups.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/shape.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

void tighten(std::optional<uint64_t>& limit, int64_t value) {
  if (value > 0) limit = std::min<uint64_t>(limit.value_or(value), value);
}

/// A group without a limit has "max" or -1 in its file.
void read_group(const fs::path& folder, Allowance& allowance) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(folder / name) >> bytes) tighten(allowance.memory, bytes);
  }
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) tighten(allowance.cores, divide_up(quota, period));
}

}  // namespace

Allowance control_group_allowance(const fs::path& root) {
  Allowance allowance;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is number:controllers:path. Version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && controllers != "memory" && controllers != "cpu" &&
        controllers != "cpu,cpuacct") {
      continue;
    }
    // A container may see its own group at the top, and none of the path.
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    read_group(folder, allowance);
    for (const fs::path& part : fs::path(path).relative_path()) {
      read_group(folder /= part, allowance);
    }
  }
  return allowance;
}

}  // namespace rectifier
