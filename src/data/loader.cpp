#include "data/loader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/shape.h"
#include "data/schedule.h"

namespace rectifier::data {
namespace {

void ask_for_pages(const std::vector<Bytes>& ranges) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  for (const Bytes range : ranges) {
    const uintptr_t before = reinterpret_cast<uintptr_t>(range.data()) % page;
    madvise(const_cast<uint8_t*>(range.data()) - before, before + range.size(), MADV_WILLNEED);
  }
}

}  // namespace

/// A ring of batches: the one in use, and those being made.
class Loader::Queue {
 public:
  Queue(std::unique_ptr<Schedule> schedule, int batch_size, ThreadPool& pool)
      : schedule_(std::move(schedule)),
        pool_(pool),
        batch_size_(batch_size),
        position_(schedule_->first),
        slots_(2 + divide_up(4 * pool.size(), batch_size)) {}

  ~Queue() {
    abandoned_ = true;
    for (Slot& slot : slots_) {
      for (auto& task : slot.tasks) pool_.wait(task);
    }
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  const Batch* next() {
    while (started_ - taken_ < slots_.size() && position_ < std::ssize(schedule_->items)) {
      start(slots_[started_++ % slots_.size()]);
    }
    return taken_ < started_ ? &finish(slots_[taken_++ % slots_.size()]) : nullptr;
  }

 private:
  struct Loaded {
    OwnedPicture picture;
    Image canvas;
    std::exception_ptr error;
  };

  struct Slot {
    Batch batch;
    /// By sample.
    std::vector<Loaded> loaded;
    std::vector<Bytes> wanted_pages;
    std::vector<std::future<void>> tasks;
  };

  Sample sample_at(int64_t position, const Picture& picture) const {
    Sample sample = schedule_->draw(position, picture);
    sample.label = schedule_->dataset.items[schedule_->items[position]].label;
    return sample;
  }

  void start(Slot& slot) {
    const int64_t first = position_;
    position_ = std::min(first + batch_size_, std::ssize(schedule_->items));
    Batch& batch = slot.batch;
    batch.items.assign(schedule_->items.begin() + first, schedule_->items.begin() + position_);
    batch.samples.assign(batch.items.size(), {});
    slot.loaded.resize(batch.items.size());
    slot.wanted_pages.clear();
    for (int64_t i = 0; i < std::ssize(batch.items); ++i) {
      if (!schedule_->share.has(first + i)) {
        batch.samples[i] = {.label = schedule_->dataset.items[batch.items[i]].label,
                            .draw = schedule_->first_draw + first + i};
        continue;
      }
      const Picture picture = schedule_->cached(batch.items[i]);
      if (picture.pixels == nullptr || schedule_->composed(first + i)) {
        slot.tasks.push_back(pool_.submit([this, &slot, first, i] { load(slot, first, i); }));
        continue;
      }
      batch.samples[i] = sample_at(first + i, picture);
      batch.samples[i].key = schedule_->first_key + batch.items[i];
      if (schedule_->read_ahead)
        slot.wanted_pages.emplace_back(picture.pixels, picture.size.bytes());
    }
    if (!slot.wanted_pages.empty()) {
      slot.tasks.push_back(pool_.submit([&slot] { ask_for_pages(slot.wanted_pages); }));
    }
  }

  void load(Slot& slot, int64_t first, int64_t index) const {
    if (abandoned_) return;
    Loaded& loaded = slot.loaded[index];
    try {
      Sample& sample = slot.batch.samples[index];
      sample =
          sample_at(first + index, schedule_->picture(slot.batch.items[index], loaded.picture));
      schedule_->compose(first + index, sample, loaded.canvas);
    } catch (...) {
      loaded.error = std::current_exception();
    }
  }

  const Batch& finish(Slot& slot) {
    for (auto& task : slot.tasks) pool_.wait(task);
    slot.tasks.clear();
    for (const Loaded& loaded : slot.loaded) {
      if (loaded.error) std::rethrow_exception(loaded.error);
    }
    return slot.batch;
  }

  std::unique_ptr<Schedule> schedule_;
  ThreadPool& pool_;
  int64_t batch_size_;
  int64_t position_;
  std::vector<Slot> slots_;
  size_t started_ = 0;
  size_t taken_ = 0;
  std::atomic<bool> abandoned_{false};
};

Loader::Loader(std::unique_ptr<Schedule> schedule, int batch_size, ThreadPool& pool) {
  if (batch_size < 1) refuse("A batch must hold at least 1 image, not {}.", batch_size);
  queue_ = std::make_unique<Queue>(std::move(schedule), batch_size, pool);
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

const Batch* Loader::next() { return queue_->next(); }

}  // namespace rectifier::data
