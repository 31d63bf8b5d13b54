#include "model/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/shape.h"
#include "model/json.h"

// A file is a 64-bit length, a JSON header of that length, and the tensors' bytes without gaps.
namespace rectifier::model {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t alignment = 64;
constexpr size_t prefix_bytes = sizeof(uint64_t);
constexpr const char* metadata_key = "__metadata__";

size_t float_bytes(const TensorShape& tensor) {
  return std::accumulate(tensor.dimensions.begin(), tensor.dimensions.end(), sizeof(float),
                         std::multiplies<>());
}

[[noreturn]] void refuse_foreign(const std::string& path) {
  refuse(
      "{} is not a safetensors file; give a model that Rectifier wrote, or convert another tool's "
      "with rectifier import.",
      path);
}

[[noreturn]] void refuse_truncated(const std::string& path) {
  refuse("{} is cut short; copy it again.", path);
}

[[noreturn]] void refuse_damaged(const std::string& path, std::string_view reason) {
  refuse("{} is damaged ({}); copy it again.", path, reason);
}

/// The JSON between the length and the data.
std::string_view header_text(std::span<const std::byte> bytes, const std::string& path) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.empty()) refuse("{} is empty; copy it again.", path);
  if (text.size() <= prefix_bytes || text[prefix_bytes] != '{') refuse_foreign(path);
  uint64_t length = 0;
  std::memcpy(&length, text.data(), prefix_bytes);
  const bool whole = length <= text.size() - prefix_bytes;
  if (length > SafetensorsFile::max_header_bytes) {
    if (!whole) refuse_foreign(path);
    refuse("{} has a header of over {} MB, the format's limit; check the path.", path,
           SafetensorsFile::max_header_bytes / 1'000'000);
  }
  if (!whole) refuse_truncated(path);
  return text.substr(prefix_bytes, length);
}

SafetensorsFile::Tensor read_tensor(const std::string& name, const Json& entry,
                                    std::span<const std::byte> data, const std::string& path) {
  const auto whole_numbers = [](const Json& list) {
    return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
  };
  const Json& shape = entry.at("shape");
  const Json& offsets = entry.at("data_offsets");
  if (!whole_numbers(shape) || !whole_numbers(offsets) || offsets.size() != 2 ||
      offsets[0] > offsets[1]) {
    refuse_damaged(path, fmt::format("tensor {} has no valid shape and place", name));
  }
  const auto begin = offsets[0].get<uint64_t>();
  const auto end = offsets[1].get<uint64_t>();
  if (end > data.size()) refuse_truncated(path);
  return {entry.at("dtype").get<std::string>(), shape.get<std::vector<int64_t>>(),
          data.subspan(begin, end - begin)};
}

/// The format has the tensors fill the data exactly, which shows up most damage to a header.
void check_tiling(const std::map<std::string, SafetensorsFile::Tensor>& tensors,
                  std::span<const std::byte> data, const std::string& path) {
  std::vector<std::pair<size_t, size_t>> places;
  places.reserve(tensors.size() + 1);
  for (const auto& [name, tensor] : tensors) {
    places.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size());
  }
  places.emplace_back(data.size(), 0);
  std::ranges::sort(places);
  size_t end = 0;
  for (const auto& [begin, size] : places) {
    if (begin != end) refuse_damaged(path, "its tensors overlap or leave a gap");
    end += size;
  }
}

}  // namespace

void write_safetensors(const std::filesystem::path& path, const Metadata& metadata,
                       const std::vector<TensorShape>& tensors, const ValueSource& source) {
  std::vector<int> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(
      order, [&](int index) { return float_bytes(tensors[index]) % alignment == 0; });

  Json header = {{metadata_key, metadata}};
  size_t offset = 0;
  for (const int index : order) {
    const TensorShape& tensor = tensors[index];
    if (header.contains(tensor.name)) fail("Two tensors are named {}.", tensor.name);
    const size_t begin = std::exchange(offset, offset + float_bytes(tensor));
    header[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.dimensions}, {"data_offsets", {begin, offset}}};
  }
  std::string text = dump_json(header);
  text.resize(round_up(prefix_bytes + text.size(), alignment) - prefix_bytes, ' ');
  if (text.size() > SafetensorsFile::max_header_bytes) {
    fail("The metadata of {} would be too large for a safetensors file.", path.string());
  }

  AtomicFile file(path);
  const uint64_t length = text.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (const int index : order) {
    const Values values = source(index);
    if (values.numbers.size_bytes() != float_bytes(tensors[index])) {
      fail("Tensor {} has {} values, which does not fit its shape {}.", tensors[index].name,
           values.numbers.size(), tensors[index].dimensions);
    }
    file.write(std::as_bytes(values.numbers));
  }
  file.commit();
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : SafetensorsFile(std::make_shared<const MappedFile>(path), path.string()) {}

SafetensorsFile::SafetensorsFile(std::span<const std::byte> bytes,
                                 std::shared_ptr<const void> owner, std::string name)
    : path_(std::move(name)), owner_(std::move(owner)) {
  const std::string_view text = header_text(bytes, path_);
  const auto data = bytes.subspan(prefix_bytes + text.size());
  try {
    const Json header = parse_json(text, path_);
    for (const auto& [key, entry] : header.items()) {
      if (key == metadata_key) {
        metadata_ = entry.get<Metadata>();
      } else {
        tensors_[key] = read_tensor(key, entry, data, path_);
      }
    }
  } catch (const Json::exception&) {
    refuse_damaged(path_, "its header cannot be read");
  }
  check_tiling(tensors_, data, path_);
}

Values SafetensorsFile::values(const TensorShape& expected) const {
  const auto found = tensors_.find(expected.name);
  if (found == tensors_.end()) {
    refuse("{} has no tensor {}; give weights for this network.", path_, expected.name);
  }
  const Tensor& tensor = found->second;
  if (tensor.type != "F32" || tensor.dimensions != expected.dimensions) {
    refuse("Tensor {} in {} is {} {}, not F32 {}; give weights for this network.", expected.name,
           path_, tensor.type, tensor.dimensions, expected.dimensions);
  }
  if (tensor.bytes.size() != float_bytes(expected)) {
    refuse_damaged(path_, fmt::format("tensor {} does not fill its shape", expected.name));
  }
  return floats_in(tensor.bytes, owner_);
}

Values floats_in(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  const size_t count = bytes.size() / sizeof(float);
  if (std::bit_cast<uintptr_t>(bytes.data()) % alignof(float) == 0) {
    return {{reinterpret_cast<const float*>(bytes.data()), count}, std::move(owner)};
  }
  std::vector<float> copy(count);
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(copy)).begin());
  return Values::own(std::move(copy));
}

}  // namespace rectifier::model
