// ILSVRC as its makers and as Kaggle hand it out. Classes are named by their WordNet ids in every
// form, which sort into the order of published weights.
#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "data/csv.h"
#include "data/file_names.h"
#include "data/layouts.h"
#include "data/matlab.h"

namespace rectifier::data {
namespace {

constexpr std::string_view kaggle_labels = "LOC_val_solution.csv";

bool is_wnid(std::string_view text) {
  return text.size() == 9 && text[0] == 'n' &&
         text.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

/// The WordNet id of the folder or tar that a file lies in, or nothing.
std::string_view class_of(std::string_view name) {
  const std::string_view folder = folder_of(name);
  const std::string_view own = without_extension(file_name(folder.substr(0, folder.size() - 1)));
  return is_wnid(own) ? own : std::string_view();
}

/// What follows "ILSVRC2012_" in a file's name, or nothing.
std::string_view after_year(std::string_view name) {
  const std::string_view own = file_name(name);
  return own.starts_with("ILSVRC20") && own.size() > 11 ? own.substr(11) : std::string_view();
}

/// The split of an image that is named as ILSVRC names them.
std::optional<Split> split_of(const File& file) {
  const std::string_view rest = after_year(file.name);
  const bool training = rest.empty() && !class_of(file.name).empty();
  if ((rest.empty() && !training) || !has_image_extension(file.name)) return std::nullopt;
  if (rest.starts_with("val_")) return Split::validation;
  return rest.starts_with("test_") ? Split::test : Split::train;
}

/// Validation images lie all in one folder, unless someone has sorted them into classes, as the
/// makers of Imagenette and other subsets have.
bool has_unsorted_validation(const Tree& tree) {
  std::optional<std::string_view> folder;
  for (const File& file : tree.files()) {
    if (!after_year(file.name).starts_with("val_") || !has_image_extension(file.name)) continue;
    if (!class_of(file.name).empty() || (folder && folder != folder_of(file.name))) return false;
    folder = folder_of(file.name);
  }
  return folder.has_value();
}

/// 2012's archives are called ILSVRC2012_img_val.tar, and 2010's ILSVRC2010_images_val.tar.
bool is_archive_of(std::string_view name, std::string_view part) {
  const std::string_view rest = after_year(archive_stem(name).value_or(""));
  return rest == fmt::format("img_{}", part) || rest == fmt::format("images_{}", part);
}

/// The devkit of task 3, which has 120 classes of dogs, is not wanted.
bool is_devkit(std::string_view name) {
  const std::string_view stem = file_name(archive_stem(name).value_or(""));
  return (after_year(stem).starts_with("devkit") && !stem.ends_with("t3")) || stem == "devkit-1.0";
}

const File* find_ending(const Tree& tree, std::string_view ending) {
  const auto found = std::ranges::find_if(
      tree.files(), [&](const File& file) { return file.name.ends_with(ending); });
  return found == tree.files().end() ? nullptr : &*found;
}

bool has_labels(const Tree& tree) {
  return find_ending(tree, kaggle_labels) != nullptr ||
         find_ending(tree, "_validation_ground_truth.txt") != nullptr;
}

int64_t leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// An image's number, as 3 is ILSVRC2012_val_00000003's.
int64_t number_of(std::string_view name) {
  return leading_number(name.substr(name.rfind('_') + 1));
}

using Labels = std::unordered_map<int64_t, std::string>;

Labels labels_from_kaggle(const Tree& tree, const File& solution) {
  Labels labels;
  read_table(as_text(tree.open(solution).bytes), tree.path_of(solution.name),
             [&](const auto& fields, size_t) {
               if (fields.size() < 2) return;
               labels[number_of(fields[0])] = fields[1].substr(0, fields[1].find(' '));
             });
  return labels;
}

/// Line n has the devkit's class number for image n.
Labels labels_from_devkit(const Tree& tree, const File& truth) {
  const File* meta = tree.find(fmt::format("{}meta.mat", folder_of(truth.name)));
  if (meta == nullptr) meta = find_ending(tree, "/meta.mat");
  if (meta == nullptr) {
    refuse("{} counts classes in the devkit's own order; put the devkit's meta.mat beside it.",
           tree.path_of(truth.name));
  }
  std::map<int64_t, std::string> synsets;
  try {
    synsets = read_synsets(tree.open(*meta).bytes);
  } catch (const Unreadable& error) {
    refuse("{} {}; use the one from the devkit.", tree.path_of(meta->name), error.what());
  }
  Labels labels;
  const std::string path = tree.path_of(truth.name);
  read_table(as_text(tree.open(truth).bytes), path, [&](const auto& fields, size_t line) {
    const auto synset = synsets.find(leading_number(fields[0]));
    if (synset == synsets.end() || fields.size() > 1) {
      refuse("Line {} of {} is not a class number from meta.mat; use the devkit's file.", line,
             path);
    }
    labels.emplace(labels.size() + 1, synset->second);
  });
  return labels;
}

Labels labels_of(const Tree& tree, Split split) {
  const File* solution = find_ending(tree, kaggle_labels);
  if (solution != nullptr && split == Split::validation) return labels_from_kaggle(tree, *solution);
  const File* truth = find_ending(tree, fmt::format("_{}_ground_truth.txt", name_of(split)));
  return truth == nullptr ? Labels() : labels_from_devkit(tree, *truth);
}

/// Users often name only the images' folder or tar, and keep the labels beside or above it.
void find_labels_nearby(Tree& tree) {
  for (std::string up; up.size() <= 12 && !has_labels(tree); up += "../") {
    tree.add_file(up + std::string(kaggle_labels));
    for (const std::string devkit : {"ILSVRC2012_devkit_t12", "devkit-1.0"}) {
      const auto year = devkit.starts_with("ILSVRC") ? "ILSVRC2012" : "ILSVRC2010";
      tree.add_file(fmt::format("{}{}/data/{}_validation_ground_truth.txt", up, devkit, year));
      tree.add_file(fmt::format("{}{}/data/meta.mat", up, devkit));
    }
    if (has_labels(tree)) return;
    tree.add_file(up + "ILSVRC2012_devkit_t12.tar.gz");
    tree.expand_archives([](const File& file) { return is_devkit(file.name); });
  }
}

}  // namespace

void gather_ilsvrc(Tree& tree, std::string_view named) {
  if (is_archive_of(named, "train") || is_archive_of(named, "val")) {
    tree.add_neighbours([](auto name) { return is_devkit(name) || is_archive_of(name, "val"); });
  }
  const auto lacks = [&](Split split) {
    return std::ranges::none_of(tree.files(),
                                [&](const File& file) { return split_of(file) == split; });
  };
  const auto expand = [&](std::string_view part, Split split) {
    const auto wanted = [&](const File& file) {
      return !after_year(file.name).empty() && is_archive_of(file.name, part);
    };
    return std::ranges::any_of(tree.files(), wanted) && lacks(split) &&
           tree.expand_archives(wanted);
  };
  expand("train", Split::train);
  const auto is_class_tar = [](const File& file) {
    return file.name.ends_with(".tar") && is_wnid(without_extension(file_name(file.name)));
  };
  if (std::ranges::any_of(tree.files(), is_class_tar) && lacks(Split::train)) {
    tree.expand_archives(is_class_tar);
  }
  expand("val", Split::validation);
  if (!has_unsorted_validation(tree)) return;
  find_labels_nearby(tree);
  if (find_ending(tree, "_test_ground_truth.txt") != nullptr) expand("test", Split::test);
}

bool read_ilsvrc(const Tree& tree, Catalogue& catalogue) {
  if (!has_unsorted_validation(tree)) return false;
  const Labels validation = labels_of(tree, Split::validation);
  const Labels test = labels_of(tree, Split::test);
  if (validation.empty()) {
    // A few of its images may be one class of another data set.
    const auto is_training = [](const File& file) { return split_of(file) == Split::train; };
    if (std::ranges::none_of(tree.files(), is_training)) return false;
    refuse("The validation images in {} have no labels; put ILSVRC's devkit or {} there.",
           catalogue.dataset.path.string(), kaggle_labels);
  }
  catalogue.dataset.layout = "ILSVRC";
  for (const File& file : tree.files()) {
    const auto split = split_of(file);
    if (!split || (split == Split::test && test.empty())) continue;
    const Labels& labels = split == Split::test ? test : validation;
    if (!class_of(file.name).empty()) {
      catalogue.add(file, class_of(file.name), *split);
    } else if (const auto label = labels.find(number_of(file.name));
               label != labels.end() && split != Split::train) {
      catalogue.add(file, label->second, *split);
    } else {
      catalogue.dataset.skipped.push_back({tree.path_of(file.name), "has no label"});
      ++catalogue.stray_images;
    }
  }
  return true;
}

}  // namespace rectifier::data
