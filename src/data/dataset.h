#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "data/image.h"
#include "data/location.h"

// Finding out which images there are. Nothing here decodes a whole data set.
namespace rectifier::data {

constexpr size_t max_files = 16'000'000;
constexpr size_t max_classes = 1'000'000;

/// `unused` is what a split file leaves out, and what cannot be read.
enum class Split : uint8_t { train, validation, test, unused };

struct Item {
  /// The path within the data set, as in "train/cat/1.jpg" or "data_batch_1.bin#17"; from
  /// list_images(), the path as it was given. It may hold any bytes.
  std::string name;
  /// An index into Dataset::classes, or -1.
  int label = -1;
  Split split = Split::train;
  Location location;
};

/// A file that is left out. The reason continues its name, as in "is cut short".
struct Skipped {
  std::string path;
  std::string reason;
};

struct Dataset {
  /// What the user named.
  std::filesystem::path path;
  /// In words, as in "class folders" or "IDX files".
  std::string layout;
  /// The classes that have training images, sorted by name unless the format gives an order.
  std::vector<std::string> classes;
  /// In an order that depends on the names alone. Without given splits all are `train`. A test
  /// split that stands alone is marked `validation`, with a note.
  std::vector<Item> items;
  /// Images left out without being read, such as those of a class that training lacks.
  std::vector<Skipped> skipped;
  /// Sentences for the user.
  std::vector<std::string> notes;
  std::shared_ptr<const Storage> storage;

  size_t count(Split split) const;
  /// The item's name with the folder or archive before it, for messages.
  std::string path_of(size_t index) const;
  /// Item `index` at full size. Refuses as read_image() does.
  Image image(size_t index) const;
};

/// Called on the caller's thread, several times a second, while files are listed or decompressed.
/// To stop, throw from it.
using StopCheck = std::function<void()>;

/// Recognises the layout at `path` and lists its images for training. Refuses a missing path, data
/// without images and fewer than two classes.
Dataset find_dataset(const std::filesystem::path& path, ThreadPool& pool,
                     const StopCheck& check = {});

/// The images to score a model on, labelled by name against the model's `classes`, which become
/// the result's. One class is enough. Images of other classes go to `skipped`; if none is left,
/// refuses. It takes the validation images of `run_split`, a run's split.csv (which need not
/// exist), if these are the data that it was made from; else the validation split; else
/// everything. A note says which.
Dataset find_evaluation_set(const std::filesystem::path& path,
                            const std::vector<std::string>& classes,
                            const std::filesystem::path& run_split, ThreadPool& pool,
                            const StopCheck& check = {});

/// Unlabelled images in the order given; a folder stands for the images in it at any depth, sorted.
/// A missing file is listed, and fails when it is read. Refuses if the list comes to nothing.
Dataset list_images(const std::vector<std::filesystem::path>& paths, ThreadPool& pool,
                    const StopCheck& check = {});

/// The median height and width of a few dozen images, for choosing a network.
Size typical_size(const Dataset& dataset, ThreadPool& pool);

}  // namespace rectifier::data
