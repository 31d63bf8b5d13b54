#include "data/dataset.h"

#include <algorithm>
#include <unordered_map>

#include "data/file_names.h"
#include "data/framing.h"
#include "data/resample.h"
#include "data/sources.h"
#include "data/split_file.h"

namespace rectifier::data {
namespace fs = std::filesystem;
namespace {

/// Labels the items by name against `classes`, and skips those of other classes, which `owner`
/// lacks.
void match_classes(Dataset& dataset, const std::vector<std::string>& classes,
                   std::string_view owner) {
  std::unordered_map<std::string_view, int> known;
  for (size_t label = 0; label < classes.size(); ++label) known.emplace(classes[label], label);
  std::vector<int> labels;
  labels.reserve(dataset.classes.size());
  for (const std::string& name : dataset.classes) {
    const auto found = known.find(name);
    labels.push_back(found == known.end() ? -1 : found->second);
  }
  std::vector<size_t> unknown(labels.size());
  for (size_t i = 0; i < dataset.items.size(); ++i) {
    Item& item = dataset.items[i];
    if (labels[item.label] < 0) {
      ++unknown[item.label];
      dataset.skipped.push_back(
          {dataset.path_of(i), fmt::format("is of the class '{}', which {} lacks",
                                           dataset.classes[item.label], owner)});
    }
    item.label = labels[item.label];
  }
  std::erase_if(dataset.items, [](const Item& item) { return item.label < 0; });
  const auto is_there = [](size_t count) { return count > 0; };
  if (const auto first = std::ranges::find_if(unknown, is_there); first != unknown.end()) {
    const size_t others = std::ranges::count_if(unknown, is_there) - 1;
    dataset.notes.push_back(
        fmt::format("The class '{}'{} is unknown to {}, so its images are left out.",
                    dataset.classes[first - unknown.begin()],
                    others > 0 ? fmt::format(", like {} more,", others) : "", owner));
  }
  dataset.classes = classes;
}

std::vector<std::string> training_classes(const Catalogue& catalogue) {
  const Dataset& dataset = catalogue.dataset;
  std::vector<bool> trained(dataset.classes.size());
  for (const Item& item : dataset.items) {
    if (item.split == Split::train) trained[item.label] = true;
  }
  std::vector<std::string> classes;
  for (size_t label = 0; label < trained.size(); ++label) {
    if (trained[label]) classes.push_back(dataset.classes[label]);
  }
  if (!catalogue.ordered) std::ranges::sort(classes);
  return classes;
}

void move_split(Dataset& dataset, Split from, Split to) {
  for (Item& item : dataset.items) {
    if (item.split == from) item.split = to;
  }
}

/// Keeps the images to score, and says which they are.
void choose_evaluation_images(Dataset& dataset, const fs::path& run_split) {
  std::string_view which = "the validation split";
  Split chosen = Split::validation;
  const bool own = take_run_split(dataset, run_split);
  if (own) {
    which = "the run's own validation images, since the model was trained on these data";
  } else if (dataset.count(Split::validation) == 0) {
    const bool tested = dataset.count(Split::test) > 0;
    chosen = tested ? Split::test : Split::train;
    which = tested ? "the test split" : "all images";
  }
  std::erase_if(dataset.items, [&](const Item& item) { return item.split != chosen; });
  move_split(dataset, chosen, Split::validation);
  dataset.notes.push_back(fmt::format("Scoring {}.", which));
  if (!own && run_trained_on(dataset, run_split)) {
    dataset.notes.emplace_back("The model was trained on these images, so its score flatters it.");
  }
}

Decoded decode_or_refuse(const Dataset& dataset, size_t index, TargetSize target) {
  const Location& location = dataset.items[index].location;
  std::vector<uint8_t> buffer;
  try {
    return decode(location, dataset.storage->read(location, buffer), target);
  } catch (const Unreadable& error) {
    refuse("{} {}; name a good image.", dataset.path_of(index), error.what());
  }
}

Dataset one_file(const fs::path& path) {
  const auto storage = std::make_shared<Storage>("");
  const Location location =
      storage->look_up(path.native()).value_or(Location{.size = signature_bytes});
  return {.path = path,
          .items = {{.name = path, .location = storage->add_file(path, location)}},
          .storage = storage};
}

}  // namespace

size_t Dataset::count(Split split) const { return std::ranges::count(items, split, &Item::split); }

std::string Dataset::path_of(size_t index) const { return storage->path_of(items[index].name); }

Image Dataset::image(size_t index) const {
  return decode_or_refuse(*this, index, [](Size original) { return original; }).image;
}

Image read_image(const fs::path& path) { return one_file(path).image(0); }

Image centre_view(const fs::path& path, const View& view) {
  check_view(view, {});
  const Framing framing = framing_of(view);
  const auto target = [&](Size original) { return framing.target(original); };
  const OwnedPicture picture = keep(decode_or_refuse(one_file(path), 0, target), framing);
  return resample(centre_sample(picture.view(), framing, view.input), view.input);
}

Dataset find_dataset(const fs::path& path, ThreadPool& pool, const StopCheck& check) {
  Catalogue catalogue = read_catalogue(path, {}, pool, Heed(check));
  const std::vector<std::string> classes = training_classes(catalogue);
  Dataset dataset = std::move(catalogue.dataset);
  if (classes.empty()) {
    refuse("{} has no labelled training images; name the data set that holds them.", path.string());
  }
  if (classes.size() == 1) {
    refuse(
        "{} has only one class, '{}'; training needs a folder of images for each of at least two.",
        path.string(), classes[0]);
  }
  match_classes(dataset, classes, "training");
  if (dataset.count(Split::test) > 0 && dataset.count(Split::validation) == 0) {
    move_split(dataset, Split::test, Split::validation);
    dataset.notes.emplace_back(
        "There is no validation split, so the test split serves as validation.");
  }
  return dataset;
}

Dataset find_evaluation_set(const fs::path& path, const std::vector<std::string>& classes,
                            const fs::path& run_split, ThreadPool& pool, const StopCheck& check) {
  Dataset dataset = read_catalogue(path, classes, pool, Heed(check)).dataset;
  choose_evaluation_images(dataset, run_split);
  const std::string example = dataset.classes[dataset.items.at(0).label];
  match_classes(dataset, classes, "the model");
  if (dataset.items.empty()) {
    refuse(
        "The model knows none of the classes in {}, such as '{}'; label the images with its "
        "own, such as '{}'.",
        path.string(), example, classes.at(0));
  }
  return dataset;
}

Dataset list_images(const std::vector<fs::path>& paths, ThreadPool& pool, const StopCheck& check) {
  const Heed heed(check);
  const auto storage = std::make_shared<Storage>("");
  Dataset dataset{.layout = "files", .storage = storage};
  const auto add = [&](const std::string& name, const Location& location) {
    dataset.items.push_back({.name = name, .location = storage->add_file(name, location)});
  };
  for (const fs::path& path : paths) {
    std::error_code ignored;
    if (!fs::is_directory(path, ignored)) {
      add(path, storage->look_up(path.native()).value_or(Location{}));
      continue;
    }
    Tree tree(path, pool, heed);
    tree.add_folder("");
    const std::vector<uint8_t> is_image = tree.mark_images();
    for (size_t i = 0; i < is_image.size(); ++i) {
      if (is_image[i] != 0) add(tree.path_of(tree.files()[i].name), tree.files()[i].location);
    }
    if (std::ranges::count(is_image, 1) == 0)
      dataset.notes.push_back(fmt::format("{} holds no images.", path.string()));
  }
  if (dataset.items.empty()) {
    refuse("{} holds no images; name image files, or folders that hold some.",
           paths.empty() ? "The list" : paths[0].string());
  }
  dataset.path = paths[0];
  return dataset;
}

Size typical_size(const Dataset& dataset, ThreadPool& pool) {
  const size_t count = std::min<size_t>(dataset.items.size(), 31);
  std::vector<Size> sizes(count);
  pool.parallel_for(std::ssize(sizes), [&](int64_t i, int) {
    const Location& location = dataset.items[i * dataset.items.size() / count].location;
    std::vector<uint8_t> buffer;
    try {
      sizes[i] = location.height > 0 ? Size{location.height, location.width}
                                     : claimed_size(dataset.storage->read(location, buffer));
    } catch (const Unreadable&) {
      return;
    }
  });
  std::erase(sizes, Size{});
  if (sizes.empty()) return {224, 224};
  const auto median = [&](int Size::* side) {
    std::ranges::sort(sizes, {}, side);
    return sizes[sizes.size() / 2].*side;
  };
  return {median(&Size::height), median(&Size::width)};
}

}  // namespace rectifier::data
