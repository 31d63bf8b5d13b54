#include "data/archives.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <filesystem>
#include <memory>
#include <unordered_map>

#include "data/file_names.h"

namespace rectifier::data {
namespace {

using namespace std::string_view_literals;

[[noreturn]] void throw_damaged_archive() { throw Unreadable("is damaged or cut short"); }

class Reader {
 public:
  Reader(Bytes bytes, std::initializer_list<int (*)(archive*)> abilities) {
    for (const auto enable : abilities) enable(handle());
    if (archive_read_open_memory(handle(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
      throw_damaged_archive();
    }
  }

  archive* handle() const { return handle_.get(); }

  /// Null at the end.
  archive_entry* next() const {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(handle(), &entry);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN && status != ARCHIVE_EOF) {
      throw_damaged_archive();
    }
    return status == ARCHIVE_EOF ? nullptr : entry;
  }

  size_t read(std::span<uint8_t> buffer) const {
    const la_ssize_t got = archive_read_data(handle(), buffer.data(), buffer.size());
    if (got < 0) throw_damaged_archive();
    return got;
  }

 private:
  std::unique_ptr<archive, decltype(&archive_read_free)> handle_{archive_read_new(),
                                                                 archive_read_free};
};

Reader stream_reader(Bytes packed) {
  return {packed,
          {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
           archive_read_support_filter_xz, archive_read_support_filter_zstd,
           archive_read_support_format_raw, archive_read_support_format_empty}};
}

/// libarchive 3.8.7 fails on a bzip2 member whose length follows it, so that is read as the plain
/// stream that it is.
Reader member_reader(Bytes packed) {
  constexpr uint64_t bzip2 = 12;
  if (number_at(packed, 8, 2) != bzip2)
    return {packed, {archive_read_support_format_zip_streamable}};
  const uint64_t start = 30 + number_at(packed, 26, 2) + number_at(packed, 28, 2);
  return {slice(packed, start, packed.size() - start),
          {archive_read_support_filter_bzip2, archive_read_support_format_raw}};
}

/// libarchive converts names to the thread's locale, and would lose all but ASCII in "C".
class Utf8Names {
 public:
  Utf8Names() {
    static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = uselocale(utf8);
  }
  ~Utf8Names() { uselocale(before_); }
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;

 private:
  locale_t before_;
};

std::string member_name(std::string_view stored) {
  if (stored.size() > max_member_name) {
    throw Unreadable(fmt::format("has a name past the limit of {} bytes", max_member_name));
  }
  while (stored.starts_with("./") || stored.starts_with('/')) stored.remove_prefix(1);
  return std::string(stored);
}

void add_member(std::vector<File>& files, std::string_view name, const Location& location) {
  if (files.size() == max_files) {
    throw Unreadable(fmt::format("holds over {} files, which is the limit", max_files));
  }
  files.push_back({member_name(name), location});
}

/// The name of the member that a link stands for, or nothing.
std::string link_target(archive_entry* entry, std::string_view name) {
  if (const char* target = archive_entry_hardlink(entry)) return member_name(target);
  const char* target = archive_entry_symlink(entry);
  if (target == nullptr) return {};
  return (std::filesystem::path(folder_of(name)) / target).lexically_normal();
}

std::vector<File> list_tar(Bytes tar, const Heed& heed) {
  const Utf8Names names;
  const Reader reader(tar, {archive_read_support_format_tar});
  std::vector<File> files;
  std::vector<std::pair<size_t, std::string>> links;
  while (archive_entry* entry = reader.next()) {
    heed();
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr || archive_entry_filetype(entry) == AE_IFDIR) continue;
    const auto offset = static_cast<uint64_t>(archive_filter_bytes(reader.handle(), 0));
    const auto size = static_cast<uint64_t>(archive_entry_size(entry));
    add_member(files, name, {.offset = offset, .size = size, .stamp = offset});
    if (auto target = link_target(entry, files.back().name); !target.empty()) {
      links.emplace_back(files.size() - 1, std::move(target));
    }
  }
  if (links.empty()) return files;
  std::unordered_map<std::string_view, const File*> by_name;
  for (const File& file : files) by_name[file.name] = &file;
  for (const auto& [index, target] : links) {
    if (by_name.contains(target)) files[index].location = by_name[target]->location;
  }
  return files;
}

/// The zip's central directory. libarchive reads it too, but keeps the members' offsets to itself,
/// and threads need those to read members in any order.
Bytes zip_directory(Bytes zip) {
  const size_t searched = std::min<size_t>(zip.size(), 22 + 0xFFFF);
  const size_t found = as_text(zip.last(searched)).rfind("PK\5\6");
  if (found == std::string_view::npos) throw_damaged_archive();
  const uint64_t end = zip.size() - searched + found;
  if (end >= 20 && as_text(zip).substr(end - 20, 4) == "PK\6\7") {
    const Bytes end64 = slice(zip, number_at(zip, end - 12, 8), 56);
    return slice(zip, number_at(end64, 48, 8), number_at(end64, 40, 8));
  }
  return slice(zip, number_at(zip, end + 16, 4), number_at(zip, end + 12, 4));
}

/// Replaces each number that did not fit in 32 bits with its value from the zip64 field.
void widen(Bytes extra, std::array<uint64_t, 3>& numbers) {
  for (uint64_t at = 0; at + 4 <= extra.size(); at += 4 + number_at(extra, at + 2, 2)) {
    if (number_at(extra, at, 2) != 1) continue;
    uint64_t next = at + 4;
    for (uint64_t& number : numbers) {
      if (number != 0xFFFFFFFF) continue;
      number = number_at(extra, next, 8);
      next += 8;
    }
  }
}

std::vector<File> list_zip(Bytes zip, double expansion, const Heed& heed) {
  std::vector<File> files;
  double unpacked = 0;
  for (Bytes rest = zip_directory(zip); as_text(rest).starts_with("PK\1\2");) {
    heed();
    if (number_at(rest, 8, 2) % 2 == 1) throw Unreadable("is protected by a password");
    const Bytes name = slice(rest, 46, number_at(rest, 28, 2));
    const Bytes extra = slice(rest, 46 + name.size(), number_at(rest, 30, 2));
    const Bytes record = slice(rest, 0, 46 + name.size() + extra.size() + number_at(rest, 32, 2));
    std::array numbers{number_at(rest, 24, 4), number_at(rest, 20, 4), number_at(rest, 42, 4)};
    widen(extra, numbers);
    const auto [size, packed_size, offset] = numbers;
    slice(zip, offset, packed_size);
    check_expansion(unpacked += static_cast<double>(size),
                    static_cast<double>(zip.size()) / expansion);
    std::string path(as_text(name));
    std::ranges::replace(path, '\\', '/');
    if (!path.ends_with('/')) {
      add_member(files, path,
                 {.offset = offset, .size = size, .stamp = offset, .packing = Packing::zipped});
    }
    rest = rest.subspan(record.size());
  }
  return files;
}

bool is_zip(Bytes start) {
  return as_text(start).starts_with("PK\3\4") || as_text(start).starts_with("PK\5\6");
}

}  // namespace

void check_expansion(double unpacked, double on_disk) {
  if (unpacked <= expansion_allowance + max_expansion * on_disk) return;
  throw Unreadable(
      fmt::format("unpacks to over {} times its size, which is the limit", max_expansion));
}

bool is_archive(Bytes start) {
  return is_zip(start) || (start.size() > 262 && as_text(start).substr(257, 5) == "ustar");
}

bool is_compressed(Bytes start) {
  constexpr std::array marks{"\x1F\x8B"sv, "BZh"sv, "\3757zXZ"sv, "\x28\xB5\x2F\xFD"sv};
  return !is_archive(start) &&
         std::ranges::any_of(marks, [&](auto mark) { return as_text(start).starts_with(mark); });
}

std::vector<File> list_archive(Bytes archive, double expansion, const Heed& heed) {
  return is_zip(archive) ? list_zip(archive, expansion, heed) : list_tar(archive, heed);
}

void unzip(Bytes packed, std::span<uint8_t> contents, bool whole) {
  const Reader reader = member_reader(packed);
  if (reader.next() == nullptr || reader.read(contents) != contents.size()) throw_damaged_archive();
  std::array<uint8_t, 1> beyond{};
  if (whole && reader.read(beyond) != 0) throw_damaged_archive();
}

void unpack_stream(Bytes packed, Packing packing,
                   FunctionRef<void(Bytes piece, uint64_t read)> sink) {
  const Reader reader = packing == Packing::zipped ? member_reader(packed) : stream_reader(packed);
  if (reader.next() == nullptr) return;
  std::vector<uint8_t> buffer(1 << 20);
  while (const size_t got = reader.read(buffer)) {
    sink(Bytes(buffer).first(got), archive_filter_bytes(reader.handle(), -1));
  }
}

}  // namespace rectifier::data
