#include "search/features.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/memory.h"
#include "data/descriptor.h"

namespace rectifier::search {
namespace {

std::shared_ptr<std::byte> map_nameless_file(const std::filesystem::path& folder, size_t bytes) {
  const auto fail_with = [&](int error) {
    fail("Cannot keep {} MB of features in {} ({}); free some space or use another folder.",
         bytes >> 20, folder.string(), std::generic_category().message(error));
  };
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string name = (folder / ".features-XXXXXX").string();
  const data::Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) fail_with(errno);
  unlink(name.c_str());
  // A full disk must show now: writing to the mapping would end the process.
  if (const int error = posix_fallocate(file.number(), 0, static_cast<off_t>(bytes))) {
    fail_with(error);
  }
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (start == MAP_FAILED) fail_with(errno);
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

}  // namespace

std::vector<const float*> Features::pick(std::span<const uint32_t> rows) const {
  std::vector<const float*> picked(rows.size());
  std::ranges::transform(rows, picked.begin(), [&](uint32_t row) { return (*this)[row]; });
  return picked;
}

FeatureStore::FeatureStore(int64_t capacity, int64_t width, const std::filesystem::path& folder,
                           size_t most_in_memory) {
  const size_t bytes = std::max<int64_t>(capacity, 1) * width * sizeof(float);
  memory_ = bytes <= most_in_memory ? allocate_pages(bytes) : map_nameless_file(folder, bytes);
  next_ = reinterpret_cast<float*>(memory_.get());
}

const float* FeatureStore::add(std::span<const float> row) {
  if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) {
    refuse("The model's features are not finite, so its weights are damaged; use another model.");
  }
  next_ = std::ranges::copy(row, next_).out;
  return next_ - row.size();
}

}  // namespace rectifier::search
