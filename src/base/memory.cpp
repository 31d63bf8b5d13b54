#include "base/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

#include "base/control_groups.h"
#include "base/error.h"
#include "base/shape.h"

namespace rectifier {

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  const size_t alignment = bytes >= huge_page ? huge_page : 1;
  const size_t mapped = bytes + alignment;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    fail("Cannot allocate {} MB of memory; close other programs or use a smaller --batch.",
         bytes >> 20);
  }
#ifdef MADV_HUGEPAGE
  if (bytes >= huge_page) madvise(start, mapped, MADV_HUGEPAGE);
#endif
  const auto address = reinterpret_cast<uintptr_t>(start);
  return {static_cast<std::byte*>(start) + (round_up<uintptr_t>(address, alignment) - address),
          [start, mapped](std::byte*) { munmap(start, mapped); }};
}

size_t memory_limit() {
  auto limit = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  limit = std::min<uint64_t>(limit, control_group_allowance().memory.value_or(limit));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit set{}; getrlimit(resource, &set) == 0) limit = std::min<size_t>(limit, set.rlim_cur);
  }
  return limit;
}

size_t peak_memory() {
#ifdef __linux__
  // getrusage would report the parent's peak if that was higher before exec.
  std::ifstream status("/proc/self/status");
  for (std::string key; status >> key;) {
    if (size_t kilobytes = 0; key == "VmHWM:" && status >> kilobytes) return kilobytes << 10;
  }
  return 0;
#else
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss);
#endif
}

}  // namespace rectifier
