#include "search/index_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "data/bytes.h"
#include "model/graph.h"

namespace rectifier::search {
namespace {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "Rectifier index\n";
constexpr uint64_t alignment = 64;

/// In the order in which they follow the header.
enum Part : uint8_t {
  folder_part,
  encoder_part,
  codes_part,
  records_part,
  names_part,
  model_part,
  features_part,
  part_count
};

struct Header {
  std::array<char, magic.size()> start;
  uint64_t version;
  uint64_t count;
  uint64_t features;
  uint64_t axes;
  uint64_t hidden;
  uint64_t bits;
  uint64_t shortlist;
  double recall;
  uint64_t unfitted;
  std::array<uint64_t, part_count> sizes;
  std::array<uint64_t, part_count> checksums;
  uint64_t checksum;  ///< of all that comes before it
};

struct Record {
  uint64_t name_end;
  uint64_t stamp;
  uint64_t content;
};

template <class T>
std::span<const T> as(Bytes bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <class Range>
Bytes bytes_in(const Range& values) {
  return std::as_bytes(std::span(values));
}

uint64_t checksum_of(Bytes bytes, uint64_t seed = 0) {
  return data::hash_bytes(as<uint8_t>(bytes), seed);
}

uint64_t checksum_of(const Header& header) {
  return checksum_of(std::as_bytes(std::span(&header, 1)).first(offsetof(Header, checksum)));
}

Bytes row_bytes(const Features& features, int64_t row) {
  return std::as_bytes(std::span(features[row], features.width()));
}

/// Each row's hash is the seed of the next, since the rows need not lie together.
uint64_t checksum_of(const Features& features) {
  uint64_t sum = 0;
  for (int64_t row = 0; row < features.count(); ++row) {
    sum = checksum_of(row_bytes(features, row), sum);
  }
  return sum;
}

/// A checksum guards against accidents, and this against a header that was made to mislead.
bool is_consistent(const Header& header) {
  const auto within = [](uint64_t value, uint64_t least, uint64_t most) {
    return value >= least && value <= most;
  };
  if (!within(header.count, 1, INT32_MAX) || !within(header.features, 1, model::limits::map) ||
      !within(header.axes, 1, model::limits::channels) ||
      !within(header.hidden, 1, model::limits::channels) ||
      !within(header.bits, least_bits, most_bits) || !within(header.shortlist, 1, header.count) ||
      header.unfitted > header.count) {
    return false;
  }
  const EncoderShape shape(header.features, header.axes, header.hidden, header.bits);
  return header.sizes[encoder_part] == shape.weights() * sizeof(float) &&
         header.sizes[codes_part] ==
             Codes::size(header.count, words_for(shape.bits)) * sizeof(uint32_t) &&
         header.sizes[records_part] == header.count * sizeof(Record) &&
         header.sizes[features_part] == header.count * header.features * sizeof(float);
}

const Header& header_of(const MappedFile& file) { return as<Header>(file.bytes())[0]; }

void write_padded(AtomicFile& file, Bytes bytes) {
  constexpr std::array<std::byte, alignment> zeros{};
  file.write(bytes);
  file.write(std::span(zeros).first(round_up<uint64_t>(bytes.size(), alignment) - bytes.size()));
}

void write_rows(AtomicFile& file, const Features& features) {
  constexpr size_t worth_writing = 1 << 20;
  std::vector<std::byte> buffer;
  for (int64_t row = 0; row < features.count(); ++row) {
    const Bytes bytes = row_bytes(features, row);
    buffer.insert(buffer.end(), bytes.begin(), bytes.end());
    if (buffer.size() < worth_writing) continue;
    file.write(buffer);
    buffer.clear();
  }
  file.write(buffer);
}

}  // namespace

bool is_index(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && MappedFile(path).text().starts_with(magic);
}

IndexFile::IndexFile(const fs::path& path)
    : path_(path.string()), file_(std::make_shared<const MappedFile>(path)) {
  check_header();
  find_parts();
  for (int part = 0; part < features_part; ++part) verify(part);
  read_folder();
  const Header& header = header_of(*file_);
  count_ = static_cast<int64_t>(header.count);
  unfitted_ = static_cast<int64_t>(header.unfitted);
  shortlist_ = {static_cast<int64_t>(header.shortlist), header.recall};
  encoder_ = {EncoderShape(header.features, header.axes, header.hidden, header.bits),
              {as<float>(parts_[encoder_part]), file_}};
}

void IndexFile::check_header() const {
  const std::string_view text = file_->text();
  if (text.empty() || !magic.starts_with(text.substr(0, magic.size()))) {
    refuse("{} is not an index; give a file that 'rectifier index' wrote.", path_);
  }
  if (text.size() < offsetof(Header, count)) refuse_damaged("it is cut short");
  const uint64_t version = data::number_at(data::bytes_of(text), offsetof(Header, version), 8);
  if (version > format_version) {
    refuse("{} has index format {}, and this release reads up to {}; update Rectifier.", path_,
           version, format_version);
  }
  if (text.size() < sizeof(Header)) refuse_damaged("it is cut short");
  const Header& header = header_of(*file_);
  if (header.checksum != checksum_of(header) || !is_consistent(header)) {
    refuse_damaged("its header has changed");
  }
}

void IndexFile::find_parts() {
  const Bytes bytes = file_->bytes();
  uint64_t end = sizeof(Header);
  for (const uint64_t size : header_of(*file_).sizes) {
    const uint64_t start = round_up(end, alignment);
    if (start > bytes.size() || size > bytes.size() - start) refuse_damaged("it is cut short");
    parts_.push_back(bytes.subspan(start, size));
    end = start + size;
  }
  if (end != bytes.size()) refuse_damaged("it goes on past its end");
}

void IndexFile::read_folder() {
  std::string_view text = data::as_text(as<uint8_t>(parts_[folder_part]));
  for (std::string* way : {&folder_.typed, &folder_.absolute, &folder_.from_index}) {
    const size_t end = text.find('\0');
    if (end == std::string_view::npos) refuse_damaged("it names no folder");
    *way = text.substr(0, end);
    text.remove_prefix(end + 1);
  }
}

Entry IndexFile::entry(int64_t row) const {
  const std::span<const Record> records = as<Record>(parts_[records_part]);
  const std::string_view names = data::as_text(as<uint8_t>(parts_[names_part]));
  const uint64_t start = row == 0 ? 0 : records[row - 1].name_end;
  const auto [end, stamp, content] = records[row];
  if (start > end || end > names.size()) refuse_damaged("its list of images has changed");
  const std::string_view name = names.substr(start, end - start);
  if (name.starts_with('/') || name.starts_with("../") || name.find("/../") != std::string::npos) {
    refuse_damaged("it names an image outside its folder");
  }
  return {name, stamp, content};
}

std::optional<fs::path> IndexFile::locate_folder() const {
  constexpr int64_t most_examples = 64;
  std::vector<std::string_view> examples;
  for (int64_t row = 0; row < count_; row += divide_up(count_, most_examples)) {
    examples.push_back(entry(row).name);
  }
  return find_folder(folder_, path_, examples);
}

Collection IndexFile::collection() const {
  return {{as<float>(parts_[features_part]), encoder_.shape.features},
          {as<uint32_t>(parts_[codes_part]), count_, words_for(encoder_.shape.bits)},
          encoder_};
}

Bytes IndexFile::model() const { return parts_[model_part]; }

void IndexFile::verify(int part) const {
  constexpr std::array<std::string_view, part_count> reasons{
      "its folder has changed",         "its encoder has changed",        "its codes have changed",
      "its list of images has changed", "its list of images has changed", "its model has changed",
      "its features have changed"};
  const uint64_t sum =
      part == features_part ? checksum_of(collection().features) : checksum_of(parts_[part]);
  if (sum != header_of(*file_).checksums[part]) refuse_damaged(reasons[part]);
}

void IndexFile::verify_features() const { verify(features_part); }

void IndexFile::expect_scattered_reads(bool scattered) const {
  const auto* start = file_->bytes().data();
  const size_t before = round_up<size_t>(parts_[features_part].data() - start, getpagesize());
  if (before >= file_->bytes().size()) return;
  madvise(const_cast<std::byte*>(start) + before, file_->bytes().size() - before,
          scattered ? MADV_RANDOM : MADV_NORMAL);
}

void IndexFile::refuse_damaged(std::string_view reason) const {
  refuse("{} is damaged ({}); copy it again, or make it anew with 'rectifier index --rebuild'.",
         path_, reason);
}

void write_index(const fs::path& path, const Contents& contents) {
  const auto& [features, codes, encoder] = contents.collection;
  const std::string folder = contents.folder.typed + '\0' + contents.folder.absolute + '\0' +
                             contents.folder.from_index + '\0';
  std::string names;
  std::vector<Record> records;
  for (const Entry& entry : contents.entries) {
    names += entry.name;
    records.push_back({names.size(), entry.stamp, entry.content});
  }
  const std::array<Bytes, features_part> parts{
      bytes_in(folder),       bytes_in(encoder.weights.numbers),
      bytes_in(codes.groups), bytes_in(records),
      bytes_in(names),        contents.model};

  const auto number = [](int64_t value) { return static_cast<uint64_t>(value); };
  Header header{.version = IndexFile::format_version,
                .count = records.size(),
                .features = number(encoder.shape.features),
                .axes = number(encoder.shape.axes),
                .hidden = number(encoder.shape.hidden),
                .bits = number(encoder.shape.bits),
                .shortlist = number(contents.shortlist.length),
                .recall = contents.shortlist.recall,
                .unfitted = number(contents.unfitted)};
  std::ranges::copy(magic, header.start.begin());
  for (size_t part = 0; part < parts.size(); ++part) {
    header.sizes[part] = parts[part].size();
    header.checksums[part] = checksum_of(parts[part]);
  }
  header.sizes[features_part] = features.count() * features.width() * sizeof(float);
  header.checksums[features_part] = checksum_of(features);
  header.checksum = checksum_of(header);

  AtomicFile file(path);
  write_padded(file, std::as_bytes(std::span(&header, 1)));
  for (const Bytes part : parts) write_padded(file, part);
  write_rows(file, features);
  file.commit();
}

}  // namespace rectifier::search
