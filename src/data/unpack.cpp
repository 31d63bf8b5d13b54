#include "data/unpack.h"

#include <array>
#include <cmath>
#include <exception>
#include <optional>
#include <utility>

#include "data/cache.h"

namespace rectifier::data {
namespace {

/// A shorter listing is made again faster than it is saved.
constexpr size_t members_worth_remembering = 20'000;

struct NoRoom : std::exception {};

[[noreturn]] void refuse_file(const Storage& storage, const File& file, const Unreadable& error) {
  refuse("{} {}; unpack it yourself, or get a good copy.", storage.path_of(file.name),
         error.what());
}

CacheKey key_of(std::string_view purpose, const Storage& storage, const std::vector<File>& files) {
  const std::string first = std::filesystem::absolute(storage.path_of(files[0].name));
  CacheKey key{hash_bytes(bytes_of(first), hash_bytes(bytes_of(purpose)))};
  for (const File& file : files) {
    key.state = hash_bytes(bytes_of(file.name), key.state ^ file.location.stamp);
  }
  return key;
}

/// Part 0 holds the files' contents one after another, and part 1 where each ends, and then how
/// many bytes on the disk they came from.
std::shared_ptr<const CacheEntry> write_unpacked(const Storage& storage,
                                                 const std::vector<File>& files, CacheDraft& draft,
                                                 const Heed& heed) {
  std::vector<uint64_t> ends;
  uint64_t written = 0;
  double on_disk = 0;
  const auto append = [&](size_t part, Bytes bytes) {
    if (!draft.append(part, bytes)) throw NoRoom();
    written += bytes.size();
  };
  for (const File& file : files) {
    try {
      const Container packed = storage.open(file.location);
      const double before = on_disk;
      unpack_stream(packed.bytes, file.location.packing, [&](Bytes piece, uint64_t read) {
        heed();
        on_disk = before + static_cast<double>(read) / packed.expansion;
        check_expansion(static_cast<double>(written + piece.size()), on_disk);
        append(0, piece);
      });
    } catch (const Unreadable& error) {
      refuse_file(storage, file, error);
    }
    ends.push_back(written);
  }
  ends.push_back(std::llround(on_disk));
  append(1, bytes_of(ends));
  // What is too large for the cache lasts as long as this run.
  return draft.finish(draft.reserve(written));
}

bool is_whole(const CacheEntry& entry, size_t files) {
  if (entry.part(1).size() != 8 * (files + 1)) return false;
  uint64_t end = 0;
  for (size_t i = 0; i < files; ++i) {
    const uint64_t start = std::exchange(end, number_at(entry.part(1), 8 * i, 8));
    if (end < start) return false;
  }
  return end == entry.part(0).size();
}

std::shared_ptr<const CacheEntry> unpacked(const Storage& storage, const std::vector<File>& files,
                                           const Heed& heed) {
  const CacheKey key = key_of("unpacked", storage, files);
  if (auto entry = CacheEntry::find(key); entry && is_whole(*entry, files.size())) return entry;
  uint64_t expected = 0;
  for (const File& file : files) expected += file.location.size + file.location.size / 4;
  for (const bool in_cache : {true, false}) {
    try {
      CacheDraft draft = in_cache ? CacheDraft(key, 2, expected) : CacheDraft(2);
      return write_unpacked(storage, files, draft, heed);
    } catch (const NoRoom&) {
      continue;
    }
  }
  fail(
      "There is no room to decompress {}; free some space, or set RECTIFIER_CACHE to a folder on "
      "a larger disk.",
      storage.path_of(files[0].name));
}

using Members = std::vector<std::vector<File>>;

std::string saved(const Members& members) {
  std::string bytes;
  for (size_t archive = 0; archive < members.size(); ++archive) {
    for (const auto& [name, location] : members[archive]) {
      const std::array<uint64_t, 5> numbers{archive, location.offset, location.size,
                                            static_cast<uint64_t>(location.packing), name.size()};
      bytes.append(as_text(bytes_of(numbers))).append(name);
    }
  }
  return bytes;
}

/// Nothing if the bytes are not what saved() makes.
std::optional<Members> restored(Bytes bytes, size_t archives) try {
  Members members(archives);
  while (!bytes.empty()) {
    const auto number = [&](uint64_t index) { return number_at(bytes, 8 * index, 8); };
    const Bytes name = slice(bytes, 40, number(4));
    if (number(0) >= archives || number(3) > static_cast<uint64_t>(Packing::zipped)) return {};
    members[number(0)].push_back({std::string(as_text(name)),
                                  {.offset = number(1),
                                   .size = number(2),
                                   .stamp = number(1),
                                   .packing = static_cast<Packing>(number(3))}});
    bytes = bytes.subspan(40 + name.size());
  }
  return members;
} catch (const Unreadable&) {
  return {};
}

}  // namespace

std::vector<Container> unpack(const Storage& storage, const std::vector<File>& files,
                              const Heed& heed) {
  std::vector<Container> contents;
  std::vector<File> packed;
  std::vector<size_t> places;
  for (const File& file : files) {
    try {
      contents.push_back(storage.open(file.location));
    } catch (const Unreadable& error) {
      refuse_file(storage, file, error);
    }
    if (file.location.packing == Packing::zipped || is_compressed(contents.back().bytes)) {
      packed.push_back(file);
      places.push_back(contents.size() - 1);
    }
  }
  if (packed.empty()) return contents;

  const auto entry = unpacked(storage, packed, heed);
  if (!is_whole(*entry, packed.size())) {
    fail("Cannot map what {} unpacks to into memory; raise ulimit -v, or unpack it yourself.",
         storage.path_of(packed[0].name));
  }
  const auto on_disk = static_cast<double>(number_at(entry->part(1), 8 * packed.size(), 8));
  const double expansion = static_cast<double>(entry->part(0).size()) / std::max(on_disk, 1.0);
  // A zip member may be a compressed file itself, and then takes a second round.
  Storage inner(storage.path_of(""));
  const int32_t container = inner.add_container({entry->part(0), entry, std::max(expansion, 1.0)});
  bool again = false;
  for (uint64_t i = 0, start = 0; i < packed.size(); ++i) {
    const uint64_t end = number_at(entry->part(1), 8 * i, 8);
    Location& location = packed[i].location;
    again = again || location.packing == Packing::zipped;
    location = {start, end - start, location.stamp, container};
    contents[places[i]] = inner.open(location);
    packed[i].name += again ? "/" : "";
    start = end;
  }
  if (again) {
    const std::vector<Container> second = unpack(inner, packed, heed);
    for (size_t i = 0; i < packed.size(); ++i) contents[places[i]] = second[i];
  }
  return contents;
}

Members list_archives(const Storage& storage, const std::vector<File>& archives,
                      const std::vector<Container>& contents, ThreadPool& pool, const Heed& heed) {
  const CacheKey key = key_of("members", storage, archives);
  if (const auto bytes = recall(key)) {
    if (auto known = restored(*bytes, archives.size())) return std::move(*known);
  }
  Members members(archives.size());
  const auto list = [&](int64_t i, int) {
    try {
      members[i] = list_archive(contents[i].bytes, contents[i].expansion, heed);
    } catch (const Unreadable& error) {
      refuse_file(storage, archives[i], error);
    }
  };
  // Only this thread hears of a stop, so it must not be left waiting for one long listing.
  if (std::ssize(archives) >= 4 * pool.size()) {
    pool.parallel_for(std::ssize(archives), list);
  } else {
    for (int64_t i = 0; i < std::ssize(archives); ++i) list(i, 0);
  }
  size_t count = 0;
  for (const auto& list : members) count += list.size();
  if (count >= members_worth_remembering) remember(key, bytes_of(saved(members)));
  return members;
}

}  // namespace rectifier::data
