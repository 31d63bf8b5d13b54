#include "evaluate/npy.h"

#include <fmt/format.h>

#include <bit>
#include <string>

namespace rectifier::evaluate {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Always 128 bytes, so that it can be written again when the rows have been counted.
std::string header(int64_t rows, int64_t columns) {
  using namespace std::string_literals;
  constexpr char text_bytes = 118;
  const std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return "\x93NUMPY\x01\x00"s + text_bytes + '\0' + fmt::format("{:{}}\n", text, text_bytes - 1);
}

}  // namespace

NpyWriter::NpyWriter(const std::filesystem::path& path, int64_t columns)
    : file_(path), columns_(columns) {
  file_.write(header(0, columns));
}

void NpyWriter::append(std::span<const float> rows) {
  file_.write(std::as_bytes(rows));
  rows_ += std::ssize(rows) / columns_;
}

void NpyWriter::commit() {
  file_.overwrite_start(header(rows_, columns_));
  file_.commit();
}

}  // namespace rectifier::evaluate
