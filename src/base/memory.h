#pragma once

#include <cstddef>
#include <memory>

namespace rectifier {

/// Zeroed, page-aligned memory, on huge pages where the system grants them.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

/// The memory that this process may use in all, by the machine, its container and its ulimit.
size_t memory_limit();

/// The most memory that this process has had resident.
size_t peak_memory();

}  // namespace rectifier
