// Formats that hold bare pixels: MNIST's IDX files and CIFAR's binary batches.
#include <algorithm>
#include <array>
#include <map>

#include "data/csv.h"
#include "data/file_names.h"
#include "data/layouts.h"

namespace rectifier::data {
namespace {

using namespace std::string_view_literals;

/// The hashes of Fashion-MNIST's 60,000 and 10,000 labels. Its files have MNIST's names and sizes,
/// and do not name the classes.
constexpr std::array<uint64_t, 2> fashion_label_hashes{0x46E784B61AA2B893, 0xF3627F35E9CAE75F};
constexpr std::array fashion_classes{"T-shirt/top"sv, "Trouser"sv,   "Pullover"sv, "Dress"sv,
                                     "Coat"sv,        "Sandal"sv,    "Shirt"sv,    "Sneaker"sv,
                                     "Bag"sv,         "Ankle boot"sv};

/// Evenly spaced pictures in one file, and their labels.
struct Records {
  File file;
  Split split;
  Location first;
  uint64_t stride;
  std::vector<uint8_t> labels;
};

/// Classes that `names` lacks are called by their numbers.
void add_records(const std::vector<Records>& files, std::vector<std::string> names,
                 Catalogue& catalogue) {
  while (names.size() < 256) names.push_back(std::to_string(names.size()));
  std::array<int, 256> labels{};
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = catalogue.label_of(names[i]);
  catalogue.ordered = true;
  for (const Records& records : files) {
    Location location = records.first;
    location.stamp = records.file.location.stamp;
    for (size_t i = 0; i < records.labels.size(); ++i, location.offset += records.stride) {
      catalogue.dataset.items.push_back({fmt::format("{}#{}", records.file.name, i),
                                         labels[records.labels[i]], records.split, location});
    }
  }
}

struct IdxArray {
  std::vector<uint64_t> shape;
  size_t start = 0;
};

IdxArray idx_array(Bytes bytes, const std::string& path) {
  constexpr std::string_view unsigned_bytes = "\0\0\x08"sv;
  if (bytes.size() < 4 || !as_text(bytes).starts_with(unsigned_bytes) || bytes[3] == 0 ||
      bytes.size() < 4 + 4 * size_t{bytes[3]}) {
    refuse("{} is not an IDX file of unsigned bytes; get a good copy.", path);
  }
  IdxArray array{{}, 4 + 4 * size_t{bytes[3]}};
  double elements = 1;
  for (size_t at = 4; at < array.start; at += 4) {
    array.shape.push_back(number_at(bytes, at, 4, Endian::big));
    elements *= static_cast<double>(array.shape.back());
  }
  if (elements != static_cast<double>(bytes.size() - array.start)) {
    refuse("{} holds {} bytes of data where its header says {}; get a good copy.", path,
           bytes.size() - array.start, elements);
  }
  return array;
}

Location idx_picture(const IdxArray& images, const std::string& path) {
  const std::vector<uint64_t>& shape = images.shape;
  const uint64_t channels = shape.size() == 4 ? shape[3] : 1;
  const auto fits = [](uint64_t side) { return side >= 1 && side <= 8192; };
  if (shape.size() < 3 || shape.size() > 4 || (channels != 1 && channels != 3) || !fits(shape[1]) ||
      !fits(shape[2]) || shape[0] > max_files) {
    refuse("{} does not hold up to {} grey or RGB images of up to 8192 pixels a side.", path,
           max_files);
  }
  return {.offset = images.start,
          .size = shape[1] * shape[2] * channels,
          .height = static_cast<uint16_t>(shape[1]),
          .width = static_cast<uint16_t>(shape[2]),
          .packing = channels == 1 ? Packing::grey : Packing::interleaved};
}

/// What an IDX file's name says before "images" or "labels", as "train-" does.
std::string idx_set(std::string_view name) {
  const std::string lower = lower_case(file_name(name));
  return lower.substr(0, std::min(lower.rfind("images"), lower.rfind("labels")));
}

Records read_idx_pair(const Tree& tree, const File& images, const File& labels) {
  const std::string path = tree.path_of(images.name);
  const std::vector<Container> contents = tree.open({images, labels});
  const IdxArray pictures = idx_array(contents[0].bytes, path);
  const IdxArray numbers = idx_array(contents[1].bytes, tree.path_of(labels.name));
  Location first = idx_picture(pictures, path);
  if (numbers.shape != std::vector{pictures.shape[0]}) {
    refuse("{} has {} images but {} has {} labels; use files that belong together.", path,
           pictures.shape[0], labels.name, numbers.shape[0]);
  }
  first.container = tree.storage()->add_container(contents[0]);
  const std::string set = idx_set(images.name);
  const Split split =
      set.starts_with("t10k") ? Split::test : split_mentioned(set).value_or(Split::train);
  const Bytes values = contents[1].bytes.subspan(numbers.start);
  return {images, split, first, first.size, {values.begin(), values.end()}};
}

bool is_idx(std::string_view name, std::string_view kind) {
  if (name.find("ubyte") == std::string_view::npos) return false;
  const std::string_view own = file_name(name);
  return own.find(kind) != std::string_view::npos &&
         (own.ends_with("ubyte") || own.ends_with("ubyte.gz"));
}

/// By set. Of a file and its compressed copy, the first.
std::map<std::string, File> idx_files(const Tree& tree, bool (*is_kind)(std::string_view)) {
  std::map<std::string, File> files;
  for (const File& file : tree.files()) {
    if (!is_kind(file.name)) continue;
    const auto [known, added] = files.emplace(idx_set(file.name), file);
    const std::string_view folder = folder_of(known->second.name);
    if (!added && !file.name.starts_with(folder)) {
      refuse("There are several IDX data sets, {} and {}; name the folder of one.",
             tree.path_of(known->second.name), file.name);
    }
  }
  return files;
}

std::vector<std::string> cifar_names(const Tree& tree, std::string_view batch, bool hundred) {
  std::vector<std::string> names;
  const File* file = tree.find(
      fmt::format("{}{}", folder_of(batch), hundred ? "fine_label_names.txt" : "batches.meta.txt"));
  if (file == nullptr) return names;
  read_table(as_text(tree.open(*file).bytes), tree.path_of(file->name),
             [&](const auto& fields, size_t) { names.push_back(fields[0]); });
  return names;
}

/// A record is its label (for CIFAR-100 a coarse and then a fine one) and three planes of 32 x 32.
Records read_batch(const Tree& tree, const File& file, const Container& contents, bool hundred) {
  constexpr uint64_t picture_bytes = uint64_t{3} * 32 * 32;
  const uint64_t label_bytes = hundred ? 2 : 1;
  Records records{file,
                  file_name(file.name).starts_with("test") ? Split::test : Split::train,
                  {label_bytes, picture_bytes, 0, tree.storage()->add_container(contents), 32, 32,
                   Packing::planar},
                  label_bytes + picture_bytes};
  for (uint64_t at = label_bytes - 1; at < contents.bytes.size(); at += records.stride) {
    records.labels.push_back(contents.bytes[at]);
  }
  if (contents.bytes.empty() || contents.bytes.size() % records.stride != 0 ||
      std::ranges::max(records.labels) >= (hundred ? 100 : 10)) {
    refuse("{} is cut short or is not a CIFAR batch; get a good copy.", tree.path_of(file.name));
  }
  return records;
}

}  // namespace

bool is_idx_images(std::string_view name) { return is_idx(name, "images"); }

bool is_idx_labels(std::string_view name) { return is_idx(name, "labels"); }

bool read_idx(const Tree& tree, Catalogue& catalogue) {
  const auto labels = idx_files(tree, is_idx_labels);
  std::vector<Records> files;
  for (const auto& [set, images] : idx_files(tree, is_idx_images)) {
    if (!labels.contains(set)) {
      refuse("{} has no labels; put {}labels-idx1-ubyte beside it.", tree.path_of(images.name),
             set);
    }
    files.push_back(read_idx_pair(tree, images, labels.at(set)));
    if (std::ranges::count(files, files.back().split, &Records::split) > 1) {
      refuse("{} is one of several IDX data sets; put each in a folder of its own.",
             tree.path_of(images.name));
    }
  }
  if (files.empty()) return false;
  std::ranges::sort(files, {}, &Records::split);
  const bool fashion = std::ranges::all_of(files, [](const Records& records) {
    return std::ranges::count(fashion_label_hashes, hash_bytes(records.labels)) > 0;
  });
  catalogue.dataset.layout = fashion ? "Fashion-MNIST's IDX files" : "IDX files";
  add_records(files,
              {fashion_classes.begin(), fashion ? fashion_classes.end() : fashion_classes.begin()},
              catalogue);
  return true;
}

bool is_cifar_batch(std::string_view name) {
  if (!name.ends_with(".bin")) return false;
  const std::string_view own = file_name(name);
  return own.starts_with("data_batch_") ||
         is_one_of(own, {"test_batch.bin", "train.bin", "test.bin"});
}

bool is_cifar_names(std::string_view name) {
  return is_one_of(file_name(name), {"batches.meta.txt", "fine_label_names.txt"});
}

bool read_cifar(const Tree& tree, Catalogue& catalogue) {
  std::vector<File> batches;
  for (const File& file : tree.files()) {
    if (is_cifar_batch(file.name)) batches.push_back(file);
  }
  if (batches.empty()) return false;
  if (folder_of(batches.front().name) != folder_of(batches.back().name)) {
    refuse("There are several CIFAR data sets, {} and {}; name the folder of one.",
           tree.path_of(batches.front().name), batches.back().name);
  }
  const bool hundred = file_name(batches[0].name).find("batch") == std::string_view::npos;
  const std::vector<Container> contents = tree.open(batches);
  std::vector<Records> files;
  files.reserve(batches.size());
  for (size_t i = 0; i < batches.size(); ++i) {
    files.push_back(read_batch(tree, batches[i], contents[i], hundred));
  }
  std::ranges::stable_sort(files, {}, &Records::split);
  catalogue.dataset.layout = hundred ? "CIFAR-100 batches" : "CIFAR-10 batches";
  add_records(files, cifar_names(tree, batches[0].name, hundred), catalogue);
  return true;
}

}  // namespace rectifier::data
