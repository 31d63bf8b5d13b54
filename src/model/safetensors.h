#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/files.h"
#include "model/values.h"

namespace rectifier::model {

using Metadata = std::map<std::string, std::string>;

struct TensorShape {
  std::string name;
  std::vector<int64_t> dimensions;
};

/// Writes fp32 tensors atomically. `source` is called once for each index of `tensors`, in any
/// order, and each result is dropped before the next call. A tensor whose size is a multiple of 64
/// bytes starts at such a multiple; the format allows no gaps, so the others come last.
void write_safetensors(const std::filesystem::path& path, const Metadata& metadata,
                       const std::vector<TensorShape>& tensors, const ValueSource& source);

/// fp32 numbers where they lie, or a copy if that address does not suit a float.
Values floats_in(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

/// A mapped safetensors file. Opening checks the whole header, and refuses a file that is cut
/// short or of another kind. Copies share the mapping.
class SafetensorsFile {
 public:
  static constexpr size_t max_header_bytes = 100'000'000;  ///< the format's own limit

  struct Tensor {
    std::string type;  ///< "F32", "I64"...
    std::vector<int64_t> dimensions;
    std::span<const std::byte> bytes;
  };

  explicit SafetensorsFile(const std::filesystem::path& path);
  /// From bytes that `owner` keeps alive. `name` is what messages call them.
  SafetensorsFile(std::span<const std::byte> bytes, std::shared_ptr<const void> owner,
                  std::string name);

  const std::string& name() const { return path_; }
  const Metadata& metadata() const { return metadata_; }
  const std::map<std::string, Tensor>& tensors() const { return tensors_; }

  /// The tensor in place, which keeps the mapping alive. Refuses one that is missing, is not fp32
  /// or has another shape.
  Values values(const TensorShape& expected) const;

 private:
  SafetensorsFile(const std::shared_ptr<const MappedFile>& file, std::string name)
      : SafetensorsFile(file->bytes(), file, std::move(name)) {}

  std::string path_;
  std::shared_ptr<const void> owner_;
  Metadata metadata_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace rectifier::model
