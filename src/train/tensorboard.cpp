#include "train/tensorboard.h"

#include <bit>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/files.h"

// The file is a row of TFRecords, each with an `Event` of TensorBoard's event.proto: one for the
// version, and then one for each epoch.
namespace rectifier::train {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

/// The bytes, and then their CRC-32C as TFRecord masks it.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string record(const std::string& event) {
  return with_checksum(bytes_of(uint64_t{event.size()})) + with_checksum(event);
}

/// The size of the record at the start of `bytes`; 0 if it is not whole.
size_t record_size(std::string_view bytes) {
  constexpr size_t header = 12;
  if (bytes.size() < header) return 0;
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  const std::string whole = record(std::string(bytes.substr(header, length)));
  return bytes.starts_with(whole) ? whole.size() : 0;
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}

// A protobuf field of each wire type.
std::string field(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }
std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

constexpr int event_wall_time = 1;
constexpr int event_step = 2;
constexpr int event_file_version = 3;
constexpr int event_summary = 5;
constexpr int summary_value = 1;
constexpr int value_tag = 1;
constexpr int value_simple_value = 2;

std::string summary_of(const Epoch& epoch) {
  std::string summary;
  const auto add = [&](const std::string& tag, double value) {
    summary += field(summary_value,
                     field(value_tag, tag) + field(value_simple_value, static_cast<float>(value)));
  };
  add("train/lr", epoch.lr);
  add("train/loss", epoch.train_loss);
  add("train/top1_error", epoch.train_top1_error);
  if (const auto& scores = epoch.validation) {
    add("val/loss", scores->loss);
    add("val/top1_error", scores->top1_error);
    if (scores->top5_error) add("val/top5_error", *scores->top5_error);
    add("val/balanced_accuracy", scores->balanced_accuracy);
  }
  add("speed/images_per_second", epoch.images_per_second);
  add("speed/data_wait", epoch.data_wait);
  return summary;
}

/// The records of `epochs`, of which the last has just ended.
std::string records_of(std::span<const Epoch> epochs, bool with_version) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  double time = std::chrono::duration<double>(now).count();
  for (const Epoch& epoch : epochs) time -= epoch.seconds;
  std::string records;
  if (with_version) {
    records = record(field(event_wall_time, time) + field(event_file_version, "brain.Event:2"));
  }
  for (const Epoch& epoch : epochs) {
    time += epoch.seconds;
    records += record(field(event_wall_time, time) +
                      field(event_step, static_cast<uint64_t>(epoch.number)) +
                      field(event_summary, summary_of(epoch)));
  }
  return records;
}

/// Cuts the file to its whole records, or to the first `most` of them, and gives their number.
size_t keep_records(const fs::path& path, size_t most) {
  if (!fs::exists(path)) return 0;
  const MappedFile file(path);
  size_t records = 0;
  size_t end = 0;
  for (size_t size = 0; records < most && (size = record_size(file.text().substr(end))) > 0;) {
    ++records;
    end += size;
  }
  if (end < file.text().size()) fs::resize_file(path, end);
  return records;
}

}  // namespace

void update_tensorboard(const fs::path& run, std::span<const Epoch> history) {
  const fs::path path = run / "events.out.tfevents.rectifier";
  const size_t records = keep_records(path, 1 + history.size());
  std::ofstream file(path, std::ios::binary | std::ios::app);
  file << records_of(history.subspan(records == 0 ? 0 : records - 1), records == 0) << std::flush;
  if (!file) {
    fail("Cannot write {} ({}); free some space or write elsewhere.", path.string(),
         std::generic_category().message(errno));
  }
}

}  // namespace rectifier::train
