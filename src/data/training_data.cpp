#include "data/training_data.h"

#include <unistd.h>

#include <numeric>
#include <optional>
#include <unordered_set>

#include "data/composing.h"
#include "data/file_names.h"
#include "data/findings.h"
#include "data/order.h"
#include "data/schedule.h"
#include "data/split.h"
#include "data/split_file.h"
#include "data/store.h"
#include "data/streams.h"

namespace rectifier::data {
namespace {

std::vector<uint32_t> items_in(const Dataset& dataset, Split split) {
  std::vector<uint32_t> items;
  for (size_t item = 0; item < dataset.items.size(); ++item) {
    if (dataset.items[item].split == split) items.push_back(item);
  }
  return items;
}

void mark(const Dataset& dataset, Split split, std::vector<bool>& marks) {
  marks.resize(dataset.items.size());
  for (const uint32_t item : items_in(dataset, split)) marks[item] = true;
}

void check_split_options(const Dataset& dataset, const SplitOptions& options) {
  if (!(options.validation_share > 0) || options.validation_share >= 1) {
    refuse("The validation share must lie between 0 and 1, and {} does not.",
           options.validation_share);
  }
  if (options.group.empty() || options.resuming) return;
  if (!options.file.empty()) refuse("--group would do nothing beside --split; give one of them.");
  if (dataset.count(Split::validation) > 0) {
    refuse("--group would do nothing, since {} has its own validation split; leave it out.",
           dataset.path.string());
  }
}

/// The centre views of some of a Store's items.
class Stored : public Schedule {
 public:
  Stored(const Dataset& data, const Store& store, std::vector<uint32_t> order, int64_t start,
         const View& view)
      : Schedule(data, std::move(order), start), store_(store), view_(view) {
    const auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    read_ahead = store.cached_bytes() > memory / 4;
  }

  Picture cached(uint32_t item) const override { return store_.picture(item); }
  OwnedPicture load(uint32_t item) const override { return store_.load_again(dataset, item); }
  Sample draw(int64_t /*position*/, const Picture& picture) const override {
    return centre_sample(picture, store_.framing(), view_.input);
  }

 protected:
  const Store& store_;
  const View& view_;
};

/// Random views instead.
class Augmented : public Stored {
 public:
  Augmented(const Dataset& data, const Store& store, std::vector<uint32_t> order,
            const Epoch& epoch, const TrainingOptions& options, const Statistics& statistics)
      : Stored(data, store, std::move(order), epoch.first_batch * epoch.batch_size, options.view),
        epoch_(epoch),
        augmentation_(options.augmentation),
        statistics_(statistics) {
    share = epoch.share;
    first_draw = static_cast<uint64_t>(epoch.number) << 32;
  }

  Sample draw(int64_t position, const Picture& picture) const override {
    Sample sample =
        random_sample(picture, view_, augmentation_, statistics_, epoch_.seed, number(position));
    if (augmentation_.flip && augmentation_.alternate_flips) {
      const uint32_t phase = view_stream(epoch_.seed, Choice::first_flip, items[position]).below(2);
      sample.flip = (phase + epoch_.number) % 2 == 1;
    }
    return sample;
  }

  bool composed(int64_t position) const override { return composition(position).any(); }

  void compose(int64_t position, Sample& sample, Image& canvas) const override {
    const Composition drawn = composition(position);
    if (!drawn.any()) return;
    OwnedPicture room;
    Sample partner;
    if (drawn.partner >= 0) {
      partner = draw(drawn.partner, picture(items[drawn.partner], room));
      partner.label = dataset.items[items[drawn.partner]].label;
    }
    sample = data::compose(drawn, sample, partner, view_.input, statistics_.mean, canvas);
  }

 private:
  uint64_t number(int64_t position) const { return first_draw + position; }

  Composition composition(int64_t position) const {
    // In lanes, a partner comes from the same one, so that the same rank has it.
    const int64_t lanes = is_dealt(epoch_, items.size()) ? epoch_.batch_size : 1;
    const int64_t lane = position % lanes;
    Composition drawn =
        draw_composition(augmentation_, view_.input, divide_up(std::ssize(items) - lane, lanes),
                         epoch_.seed, number(position));
    if (drawn.partner >= 0) drawn.partner = drawn.partner * lanes + lane;
    return drawn;
  }

  Epoch epoch_;
  const Augmentation& augmentation_;
  const Statistics& statistics_;
};

}  // namespace

struct TrainingData::State {
  Dataset dataset;
  TrainingOptions options;
  ThreadPool& pool;
  std::unique_ptr<Store> store;
  /// Where `store` holds whole pictures, the validation images as evaluation scales them.
  std::unique_ptr<Store> validation_store;
  std::vector<uint32_t> training;
  std::vector<uint32_t> validation;
  Findings findings;
  Statistics statistics;

  template <class... Args>
  void note(fmt::format_string<Args...> sentence, Args&&... args) {
    findings.notes.push_back(fmt::format(sentence, std::forward<Args>(args)...));
  }

  bool shared_out() const { return !options.share.everything(); }
  void in_turn(FunctionRef<void()> work) const;
  std::unique_ptr<Store> read(std::vector<bool> wanted, const Framing& framing,
                              const Progress& progress) const;
  void read_and_split(const Progress& progress);
  void measure(const Progress& progress);
  void follow(const SplitFile& file);
  void store_validation(const Progress& progress);
};

/// Ranks that each need every image leave the work to the first on their machine.
void TrainingData::State::in_turn(FunctionRef<void()> work) const {
  if (options.ranks == nullptr || shared_out()) return work();
  options.ranks->in_turn(work);
}

std::unique_ptr<Store> TrainingData::State::read(std::vector<bool> wanted, const Framing& framing,
                                                 const Progress& progress) const {
  Portion portion;
  if (shared_out()) {
    const auto& [lanes, slots] = options.share;
    const std::vector<int> lane_of = lanes_of(wanted.size(), lanes);
    for (size_t item = 0; item < wanted.size(); ++item) {
      wanted[item] = wanted[item] && slots.contains(lane_of[item]);
    }
    portion = {fmt::format(" {}-{}/{}", slots.begin, slots.end, lanes),
               options.ranks->local_count()};
  }
  std::unique_ptr<Store> made;
  in_turn([&] {
    made = std::make_unique<Store>(dataset, wanted, framing, !options.check_only, pool, progress,
                                   portion);
  });
  if (shared_out()) made->merge(*options.ranks);
  return made;
}

void TrainingData::State::measure(const Progress& progress) {
  std::optional<PixelSums> own;
  in_turn([&] { own = store->training_sums(dataset, pool, progress); });
  PixelSums all = *own;
  if (shared_out()) {
    all = PixelSums(store->framing());
    for (const std::string& saved : options.ranks->all_gather(as_text(own->saved()))) {
      all.add(PixelSums(store->framing(), bytes_of(saved)), 1);
    }
  }
  statistics = all.statistics();
  if (options.ranks == nullptr) return;
  uint64_t hash = 0;
  for (const uint32_t item : training) hash = hash_numbers({hash, store->records()[item].content});
  options.ranks->require_same("images", fmt::format("a training set with the hash {:016x}", hash));
}

void TrainingData::State::read_and_split(const Progress& progress) {
  const SplitOptions& split = options.split;
  const std::vector<uint64_t> groups = find_groups(dataset, split.resuming ? "" : split.group);
  findings.notes = dataset.notes;
  std::vector<bool> wanted(dataset.items.size(), options.check_only);
  for (const Split side : {Split::train, Split::validation}) mark(dataset, side, wanted);
  std::optional<SplitFile> file;
  if (!split.file.empty()) {
    file.emplace(split.file, dataset).apply(dataset);
    if (file->listed_items() == 0 && !split.resuming) {
      refuse("{} names none of the images in {}; give --split a file made from these data.",
             split.file.string(), dataset.path.string());
    }
    for (const Split side : {Split::train, Split::validation}) mark(dataset, side, wanted);
  }

  const Framing framing{options.view.frame, options.view.fit, options.augmentation.min_side,
                        options.augmentation.max_side, options.view.filter};
  store = read(std::move(wanted), framing, progress);
  if (file && split.resuming) file->require_same_data(dataset, store->records());
  drop_unreadable(dataset, *store, options.strict, findings);
  if (file) {
    if (!split.resuming) follow(*file);
  } else if (dataset.count(Split::validation) == 0) {
    hold_out(dataset, store->records(), groups, split.validation_share);
    note("There is no validation split, so {} of the {} images are held out.",
         dataset.count(Split::validation),
         dataset.count(Split::train) + dataset.count(Split::validation));
  }
}

/// New images are trained on, unless they are copies of validation images.
void TrainingData::State::follow(const SplitFile& file) {
  const std::vector<Record>& records = store->records();
  std::unordered_set<uint64_t> held_out;
  for (const uint32_t item : items_in(dataset, Split::validation))
    held_out.insert(records[item].picture);
  size_t added = 0;
  for (const uint32_t item : items_in(dataset, Split::train)) {
    if (file.lists(item)) continue;
    const bool copy = held_out.contains(records[item].picture);
    if (copy) dataset.items[item].split = Split::validation;
    added += copy ? 0 : 1;
  }
  const std::string name = options.split.file;
  if (added > 0)
    note("Training also gets {} that {} does not list.", counted(added, "image"), name);
  if (const size_t gone = file.missing_rows(); gone > 0) {
    note("The data lack {} that {} lists.", counted(gone, "image"), name);
  }
}

void TrainingData::State::store_validation(const Progress& progress) {
  std::vector<bool> wanted;
  mark(dataset, Split::validation, wanted);
  validation_store = read(std::move(wanted), framing_of(options.view), progress);
}

TrainingData::TrainingData(Dataset dataset, const TrainingOptions& options, ThreadPool& pool,
                           const Progress& progress)
    : state_(std::make_unique<State>(State{std::move(dataset), options, pool})) {
  State& state = *state_;
  check_view(options.view, options.augmentation);
  check_split_options(state.dataset, options.split);
  // Some of them may be held out.
  if (state.dataset.count(Split::train) / options.share.lanes < least_dealt_batches + 2) {
    state.options.share = {};
  }
  state.read_and_split(progress);
  survey(state.dataset, *state.store, state.findings);
  state.training = items_in(state.dataset, Split::train);
  state.validation = items_in(state.dataset, Split::validation);
  if (!options.check_only && !state.findings.obstacle.empty())
    throw InputError(state.findings.obstacle);
  if (options.check_only) return;

  state.measure(progress);
  if (state.store->framing().whole()) state.store_validation(progress);
  size_t left = state.store->uncached_images();
  if (state.shared_out()) {
    const std::vector<size_t> each = options.ranks->each(left);
    left = std::reduce(each.begin(), each.end());
  }
  if (left > 0) {
    state.note(
        "The cache has no room for {}, which will be decoded in every epoch; "
        "RECTIFIER_CACHE_GB sets its size and RECTIFIER_CACHE its folder.",
        counted(left, "image"));
  }
}

TrainingData::TrainingData(TrainingData&&) noexcept = default;
TrainingData& TrainingData::operator=(TrainingData&&) noexcept = default;
TrainingData::~TrainingData() = default;

const Dataset& TrainingData::dataset() const { return state_->dataset; }
const Findings& TrainingData::findings() const { return state_->findings; }
const Statistics& TrainingData::statistics() const { return state_->statistics; }
int64_t TrainingData::training_images() const { return std::ssize(state_->training); }
int64_t TrainingData::validation_images() const { return std::ssize(state_->validation); }

int64_t TrainingData::cached_keys() const {
  return std::ssize(state_->dataset.items) * (state_->validation_store ? 2 : 1);
}

size_t TrainingData::cached_bytes() const {
  const auto& second = state_->validation_store;
  return state_->store->cached_bytes() + (second ? second->cached_bytes() : 0);
}

void TrainingData::save_split(const std::filesystem::path& path) const {
  write_split_file(path, state_->dataset, state_->store->records());
}

Loader TrainingData::training_batches(const Epoch& epoch) const {
  const State& state = *state_;
  return {std::make_unique<Augmented>(state.dataset, *state.store,
                                      epoch_order(state.dataset, state.training, epoch), epoch,
                                      state.options, state.statistics),
          epoch.batch_size, state.pool};
}

Loader TrainingData::plain_batches(const Epoch& epoch, int64_t images) const {
  const State& state = *state_;
  std::vector<uint32_t> order = epoch_order(state.dataset, state.training, epoch);
  order.resize(std::min(images, std::ssize(order)));
  auto schedule = std::make_unique<Stored>(state.dataset, *state.store, std::move(order), 0,
                                           state.options.view);
  schedule->share = epoch.share;
  return {std::move(schedule), epoch.batch_size, state.pool};
}

Loader TrainingData::validation_batches(int batch_size, const Share& share) const {
  const State& state = *state_;
  const Store& store = state.validation_store ? *state.validation_store : *state.store;
  auto schedule = std::make_unique<Stored>(
      state.dataset, store,
      share.everything() ? state.validation : deal(state.dataset, state.validation, share.lanes), 0,
      state.options.view);
  schedule->share = share;
  schedule->first_key = cached_keys() - std::ssize(state.dataset.items);
  return {std::move(schedule), batch_size, state.pool};
}

}  // namespace rectifier::data
