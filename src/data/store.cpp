#include "data/store.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "data/storage.h"

namespace rectifier::data {
namespace {

using Clock = std::chrono::steady_clock;

static_assert(std::has_unique_object_representations_v<Record>);

/// An entry's part 0 is its index, and the others hold pixels. File systems let one thread at a
/// time write to a file, so there are several.
constexpr size_t max_pixel_parts = 16;
/// Small pictures are gathered until they are worth a write.
constexpr size_t write_size = 1 << 20;
constexpr auto progress_interval = std::chrono::milliseconds(100);

uint64_t identity_of(const Item& item) {
  return hash_bytes(bytes_of(item.name), item.location.stamp) | 1U;
}

uint64_t subject_of(const Dataset& dataset, const Framing& framing, const Portion& portion) {
  std::error_code ignored;
  const std::string text =
      fmt::format("{} {} {} {} {}{}{} {}", framing.frame.height, framing.frame.width,
                  static_cast<int>(framing.fit), framing.min_side, framing.max_side,
                  framing.filter == model::Filter::bicubic ? " bicubic" : "", portion.name,
                  std::filesystem::canonical(dataset.path, ignored).string());
  return hash_bytes(bytes_of(text));
}

bool can_open(const Dataset& dataset, size_t item) try {
  std::vector<uint8_t> buffer;
  dataset.storage->read(dataset.items[item].location, 1, buffer);
  return true;
} catch (const Unreadable&) {
  return false;
}

/// Whether a record from the cache points only at what is there.
bool is_sound(const Record& record, const CacheEntry& entry, size_t reasons) {
  if (!record.usable()) return record.part < 0 && (!record.was_read() || record.offset < reasons);
  if (std::min({record.original.height, record.size.height, record.size.width}) < 1) return false;
  const Bytes part = record.part < 0 ? Bytes() : entry.part(record.part);
  return part.empty() ||
         (record.offset <= part.size() && record.size.bytes() <= part.size() - record.offset);
}

/// Threads take the indices in order, so that archives are read front to back. All stop soon after
/// one throws.
void for_each_with_progress(ThreadPool& pool, size_t count, const Progress& progress,
                            FunctionRef<void(size_t index, int worker)> body) {
  const auto report = [&](size_t done) {
    if (progress) progress(static_cast<int64_t>(done), static_cast<int64_t>(count));
    return Clock::now() + progress_interval;
  };
  auto report_at = report(0);
  const size_t run = std::clamp<size_t>(count / 4096 / pool.size(), 1, 8);
  std::atomic<size_t> next{0};
  pool.parallel_for(pool.size(), [&](int64_t, int worker) {
    try {
      for (size_t first = next.fetch_add(run); first < count; first = next.fetch_add(run)) {
        for (size_t i = first; i < std::min(first + run, count); ++i) body(i, worker);
        if (worker == 0 && Clock::now() >= report_at) report_at = report(first);
      }
    } catch (...) {
      next = count;
      throw;
    }
  });
  report(count);
}

/// One PixelSums for each thread that needs one.
class SharedSums {
 public:
  SharedSums(const Framing& framing, int threads) : framing_(framing), sums_(threads) {}

  void add(const Picture& picture, int worker) {
    auto& own = sums_[worker];
    if (!own) own = std::make_unique<PixelSums>(framing_);
    own->add(picture);
  }

  void add_to(PixelSums& total, int sign) const {
    for (const auto& sums : sums_) {
      if (sums) total.add(*sums, sign);
    }
  }

 private:
  Framing framing_;
  std::vector<std::unique_ptr<PixelSums>> sums_;
};

}  // namespace

OwnedPicture load_picture(const Dataset& dataset, size_t item, const Framing& framing,
                          Record* record) {
  const Location& location = dataset.items[item].location;
  std::vector<uint8_t> buffer;
  const Bytes bytes = dataset.storage->read(location, buffer);
  Decoded decoded =
      decode(location, bytes, [&](Size original) { return framing.target(original); });
  if (record != nullptr) {
    record->content = hash_bytes(bytes);
    record->picture = hash_bytes(decoded.image.pixels, decoded.original.width);
  }
  return keep(std::move(decoded), framing);
}

/// Fills a Store.
class Store::Pass {
 public:
  Pass(Store& store, const Dataset& dataset, bool cached, ThreadPool& pool, int sharers)
      : store_(store),
        dataset_(dataset),
        pool_(pool),
        sums_(store.framing_, pool.size()),
        part_locks_(std::min<size_t>(pool.size(), max_pixel_parts)) {
    for (size_t item = 0; item < store.records_.size(); ++item) {
      if (store.records_[item].was_read()) items_.push_back(item);
    }
    if (!cached) return;
    const Framing& framing = store.framing_;
    const Size typical =
        framing.whole() ? framing.target(typical_size(dataset, pool)) : framing.frame;
    const uint64_t expected = items_.size() * (typical.bytes() + sizeof(Record));
    find_earlier(expected);
    draft_.emplace(store.key_, 1 + part_locks_.size(),
                   (expected + store.sums_.saved().size()) * sharers);
    draft_->share_room(sharers);
    // Also leaves room for the training images' sums and the index of the validation images.
    index_fits_ =
        draft_->reserve(3 * (store.records_.size() * sizeof(Record) + store.sums_.saved().size()));
  }

  void run(const Progress& progress) {
    std::vector<Pending> pending(pool_.size());
    for_each_with_progress(pool_, items_.size(), progress, [&](size_t i, int worker) {
      read(items_[i], worker, pending[worker]);
      if (pending[worker].pixels.size() >= write_size) write(pending[worker], worker);
    });
    for (int worker = 0; worker < pool_.size(); ++worker) write(pending[worker], worker);
    sums_.add_to(store_.sums_, 1);
    earlier_.reset();
    if (draft_) store_.entry_ = draft_->finish(index_fits_ && draft_->append(0, store_.index()));
  }

 private:
  /// Pixels on their way to the cache.
  struct alignas(64) Pending {
    std::vector<uint8_t> pixels;
    std::vector<Record*> records;
  };

  /// An entry from before some images changed still has the others. It is used if the new one fits
  /// beside it.
  void find_earlier(uint64_t expected_bytes) {
    earlier_.reset(new Store(CacheEntry::find_any(store_.key_.subject), store_.framing_));
    if (!earlier_->read_index() || cache_room() < expected_bytes) return earlier_.reset();
    for (size_t item = 0; item < earlier_->records_.size(); ++item) {
      const Record& record = earlier_->records_[item];
      if (record.part >= 0) earlier_items_.emplace(record.identity, item);
    }
  }

  void read(size_t item, int worker, Pending& pending) {
    Record& record = store_.records_[item];
    OwnedPicture loaded;
    Picture picture;
    if (const auto known = earlier_items_.find(record.identity); known != earlier_items_.end()) {
      record = earlier_->records_[known->second];
      picture = earlier_->picture(known->second);
    } else {
      try {
        loaded = load_picture(dataset_, item, store_.framing_, &record);
      } catch (const Unreadable& error) {
        const std::scoped_lock lock(reasons_lock_);
        record.offset = store_.reasons_.size();
        store_.reasons_.emplace_back(error.what());
        return;
      }
      picture = loaded.view();
    }
    record = {
        record.identity,      record.content, record.picture, 0, picture.original, picture.size, -1,
        picture.cut ? 1U : 0U};
    sums_.add(picture, worker);
    if (!draft_ || !draft_->reserve(picture.size.bytes())) return;
    record.offset = pending.pixels.size();
    pending.pixels.insert(pending.pixels.end(), picture.pixels,
                          picture.pixels + picture.size.bytes());
    pending.records.push_back(&record);
  }

  void write(Pending& pending, int worker) {
    if (!draft_ || pending.records.empty()) return;
    const size_t part = 1 + worker % part_locks_.size();
    const std::scoped_lock lock(part_locks_[part - 1]);
    if (const auto start = draft_->append(part, pending.pixels)) {
      for (Record* record : pending.records) {
        record->offset += *start;
        record->part = static_cast<int32_t>(part);
      }
    }
    pending.pixels.clear();
    pending.records.clear();
  }

  Store& store_;
  const Dataset& dataset_;
  ThreadPool& pool_;
  std::vector<uint32_t> items_;
  std::unique_ptr<Store> earlier_;
  std::unordered_map<uint64_t, size_t> earlier_items_;
  SharedSums sums_;
  std::optional<CacheDraft> draft_;
  bool index_fits_ = false;
  std::vector<std::mutex> part_locks_;
  std::mutex reasons_lock_;
};

Store::Store(std::shared_ptr<const CacheEntry> entry, const Framing& framing)
    : framing_(framing), entry_(std::move(entry)), sums_(framing) {}

Store::Store(const Dataset& dataset, const std::vector<bool>& wanted, const Framing& framing,
             bool cached, ThreadPool& pool, const Progress& progress, const Portion& portion)
    : Store(nullptr, framing) {
  std::vector<uint64_t> identities(dataset.items.size());
  for (size_t item = 0; item < identities.size(); ++item) {
    if (wanted[item]) identities[item] = identity_of(dataset.items[item]);
  }
  // A second store of the validation images must not replace another run's store of all.
  const bool has_training = std::ranges::any_of(dataset.items, [&](const Item& item) {
    return item.split == Split::train && wanted[&item - dataset.items.data()];
  });
  key_ = {subject_of(dataset, framing, portion) + (has_training ? 0 : 1),
          hash_bytes(bytes_of(identities))};
  if (cached) entry_ = CacheEntry::find(key_);
  // A folder that was away for a while comes back with the same stamps.
  const auto is_back = [&](const Record& record) {
    const size_t item = &record - records_.data();
    return record.was_read() && !record.usable() && is_failure_to_open(reason(item)) &&
           can_open(dataset, item);
  };
  if (read_index() && std::ranges::equal(records_, identities, {}, &Record::identity) &&
      std::ranges::none_of(records_, is_back) && !could_cache_more()) {
    return;
  }

  entry_.reset();
  records_.assign(identities.size(), {});
  for (size_t item = 0; item < identities.size(); ++item)
    records_[item].identity = identities[item];
  reasons_.clear();
  sums_ = PixelSums(framing);

  Pass(*this, dataset, cached, pool, portion.sharers).run(progress);
  count_cached();
}

/// A checksum of the rest; the sizes of the records and the sums; those; and a
/// line for each reason.
std::vector<uint8_t> Store::index() const {
  const std::vector<uint8_t> sums = sums_.saved();
  const std::array<uint64_t, 3> header{0, bytes_of(records_).size(), sums.size()};
  std::vector<uint8_t> bytes;
  const auto append = [&](Bytes part) { bytes.insert(bytes.end(), part.begin(), part.end()); };
  for (const Bytes part : {bytes_of(header), bytes_of(records_), Bytes(sums)}) append(part);
  for (const std::string& reason : reasons_) append(bytes_of(reason + '\0'));
  const uint64_t checksum = hash_bytes(Bytes(bytes).subspan(8));
  std::memcpy(bytes.data(), &checksum, sizeof(checksum));
  return bytes;
}

bool Store::read_index() try {
  const Bytes index = entry_ ? entry_->part(0) : Bytes();
  constexpr size_t header = 24;
  if (index.size() < header || number_at(index, 0, 8) != hash_bytes(index.subspan(8))) return false;
  const Bytes records = slice(index, header, number_at(index, 8, 8));
  const Bytes sums = slice(index, header + records.size(), number_at(index, 16, 8));
  records_.resize(records.size() / sizeof(Record));
  std::copy_n(records.data(), bytes_of(records_).size(),
              reinterpret_cast<uint8_t*>(records_.data()));
  sums_ = PixelSums(framing_, sums);
  for (auto rest = as_text(index).substr(header + records.size() + sums.size()); !rest.empty();) {
    reasons_.emplace_back(rest.substr(0, rest.find('\0')));
    rest.remove_prefix(std::min(reasons_.back().size() + 1, rest.size()));
  }
  const auto sound = [&](const Record& record) {
    return is_sound(record, *entry_, reasons_.size());
  };
  if (!std::ranges::all_of(records_, sound)) return false;
  count_cached();
  return true;
} catch (const Unreadable&) {
  return false;
}

void Store::count_cached() {
  cached_bytes_ = 0;
  uncached_bytes_ = 0;
  uncached_images_ = 0;
  for (Record& record : records_) {
    // A part that could not be mapped is empty.
    if (record.part >= 0 && entry_->part(record.part).empty()) record.part = -1;
    (record.part >= 0 ? cached_bytes_ : uncached_bytes_) += record.size.bytes();
    if (record.part < 0 && record.usable()) ++uncached_images_;
  }
}

/// Another pass must cache the rest, or half as much again.
bool Store::could_cache_more() const {
  if (uncached_images_ == 0) return false;
  return cache_room() >= std::min(uncached_bytes_, std::max(cached_bytes_ / 2, write_size));
}

Picture Store::picture(size_t item) const {
  const Record& record = records_[item];
  return {record.part < 0 ? nullptr : &entry_->part(record.part)[record.offset], record.size,
          record.original, record.cut != 0};
}

OwnedPicture Store::load_again(const Dataset& dataset, size_t item) const {
  std::string reason = "has changed";
  try {
    Record now;
    OwnedPicture picture = load_picture(dataset, item, framing_, &now);
    if (now.content == records_[item].content) return picture;
  } catch (const Unreadable& error) {
    reason = error.what();
  }
  refuse("{} {}, though it was in order when the run began; put it back and resume.",
         dataset.path_of(item), reason);
}

PixelSums Store::training_sums(const Dataset& dataset, ThreadPool& pool, const Progress& progress) {
  // The split depends on the hashes, so the pass summed every image. Take out those held out.
  std::vector<uint32_t> held_out;
  for (size_t item = 0; item < records_.size(); ++item) {
    const bool own = foreign_.empty() || !foreign_[item];
    if (own && records_[item].usable() && dataset.items[item].split != Split::train)
      held_out.push_back(item);
  }
  const CacheKey key{~key_.subject, hash_bytes(bytes_of(held_out), key_.state)};
  training_sums_ = CacheEntry::find(key);
  if (const auto saved = recall(key)) return {framing_, *saved};
  SharedSums others(framing_, pool.size());
  const auto add = [&](size_t i, int worker) {
    const Picture cached = picture(held_out[i]);
    if (cached.pixels != nullptr) return others.add(cached, worker);
    others.add(load_again(dataset, held_out[i]).view(), worker);
  };
  for_each_with_progress(pool, held_out.size(), uncached_images_ > 0 ? progress : Progress(), add);
  PixelSums training = sums_;
  others.add_to(training, -1);
  training_sums_.reset();
  remember(key, training.saved());
  training_sums_ = CacheEntry::find(key);
  return training;
}

}  // namespace rectifier::data
