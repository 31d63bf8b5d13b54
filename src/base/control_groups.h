#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace rectifier {

/// What a container, a Slurm job or a systemd unit allows this process.
struct Allowance {
  std::optional<uint64_t> memory;  ///< in bytes
  std::optional<uint64_t> cores;   ///< rounded up
};

/// The tightest limits of the process's control groups and of those above them, in version 1 or 2.
/// `root` holds proc/ and sys/.
Allowance control_group_allowance(const std::filesystem::path& root = "/");

}  // namespace rectifier
