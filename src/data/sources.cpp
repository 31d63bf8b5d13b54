#include "data/sources.h"

#include <algorithm>

#include "data/file_names.h"

namespace rectifier::data {
namespace fs = std::filesystem;
namespace {

/// As in a zip of a tar of tars.
constexpr int max_archive_depth = 3;

bool holds_pictures(const Tree& tree) {
  return std::ranges::any_of(tree.files(), [](const File& file) {
    return has_image_extension(file.name) || is_idx_images(file.name) || is_cifar_batch(file.name);
  });
}

/// Archives beside pictures are the download that those were unpacked from.
void open_archives(Tree& tree, std::string_view named) {
  const auto is_archive = [](const File& file) { return archive_stem(file.name).has_value(); };
  for (int depth = 0;; ++depth) {
    if (depth < max_archive_depth) gather_ilsvrc(tree, depth == 0 ? named : "");
    const auto first = std::ranges::find_if(tree.files(), is_archive);
    if (first == tree.files().end() || holds_pictures(tree)) return;
    if (depth == max_archive_depth) {
      refuse("{} is past the limit of {} archives within each other; unpack the outer one.",
             tree.path_of(first->name), max_archive_depth);
    }
    tree.expand_archives(is_archive);
  }
}

/// The lists nearest the top: those named after splits, or else all.
std::vector<File> top_lists(const Tree& tree) {
  std::vector<File> lists;
  const auto depth = [](const File& file) { return std::ranges::count(file.name, '/'); };
  for (const File& file : tree.files()) {
    if (!is_list(file.name) || (!lists.empty() && depth(file) > depth(lists[0]))) continue;
    if (!lists.empty() && depth(file) < depth(lists[0])) lists.clear();
    lists.push_back(file);
  }
  const auto drop_unless = [&](auto wanted) {
    if (std::ranges::any_of(lists, wanted)) std::erase_if(lists, std::not_fn(wanted));
  };
  drop_unless([](const File& file) {
    return lower_case(file.name).find("submission") == std::string::npos;
  });
  drop_unless([](const File& file) { return split_mentioned(file_name(file.name)).has_value(); });
  drop_unless([](const File& file) { return extension_of(file.name) != "txt"; });
  return lists;
}

bool are_one_data_set(const std::vector<File>& lists) {
  std::vector<std::optional<Split>> splits;
  splits.reserve(lists.size());
  for (const File& list : lists) splits.push_back(split_mentioned(file_name(list.name)));
  std::ranges::sort(splits);
  return !lists.empty() && std::ranges::adjacent_find(splits) == splits.end();
}

/// Class folders come first. Lists count where the folders give fewer than two classes, or have
/// names such as "images_1".
void read_images(const Tree& tree, const std::vector<std::string>& model_classes,
                 Catalogue& catalogue) {
  const Catalogue blank = catalogue;
  read_class_folders(tree, model_classes, catalogue);
  const std::vector<std::string>& classes = catalogue.dataset.classes;
  const bool lone_known_class =
      classes.size() == 1 && std::ranges::count(model_classes, classes[0]) > 0;
  const std::vector<File> lists = top_lists(tree);
  if (!are_one_data_set(lists)) return;
  if (lone_known_class ||
      (classes.size() > 1 && !std::ranges::all_of(classes, is_generic_folder))) {
    if (extension_of(lists[0].name) != "txt") {
      catalogue.note("The classes are the folders' names; to use the labels in {}, name that file.",
                     tree.path_of(lists[0].name));
    }
    return;
  }
  Catalogue listed = blank;
  try {
    read_lists(tree, lists, listed);
    catalogue = std::move(listed);
  } catch (const InputError&) {
    // A text file that is no list may be anything, and says less than that classes are missing.
    if (extension_of(lists[0].name) != "txt" || split_mentioned(file_name(lists[0].name))) throw;
  }
}

void read_tree(Tree& tree, std::string_view named, const std::vector<std::string>& model_classes,
               Catalogue& catalogue) {
  open_archives(tree, named);
  if (read_ilsvrc(tree, catalogue) || read_idx(tree, catalogue)) return;
  const auto is_image = [](const File& file) { return has_image_extension(file.name); };
  if (std::ranges::none_of(tree.files(), is_image) && read_cifar(tree, catalogue)) return;
  read_images(tree, model_classes, catalogue);
}

void read_named_file(Tree& tree, const std::string& name,
                     const std::vector<std::string>& model_classes, Catalogue& catalogue) {
  tree.add_file(name);
  const File file = tree.files().at(0);
  if (is_idx_images(name) || is_cifar_batch(name)) {
    tree.add_neighbours([](auto other) { return is_idx_labels(other) || is_cifar_names(other); });
    return read_tree(tree, name, model_classes, catalogue);
  }
  const Container raw = tree.storage()->open(file.location);
  if (is_image(raw.bytes)) {
    refuse("{} is one image; name a folder that has a folder for each class.", tree.path_of(name));
  }
  if (archive_stem(name)) return read_tree(tree, name, model_classes, catalogue);
  if (is_one_of(extension_of(name), {"xlsx", "xls", "ods"})) {
    refuse("{} is a spreadsheet; save it as CSV UTF-8.", tree.path_of(name));
  }
  if (is_archive(tree.open(file).bytes)) {
    tree.expand_archives([](const File&) { return true; });
    return read_tree(tree, name, model_classes, catalogue);
  }
  if (!is_list(name) && as_text(raw.bytes).substr(0, 4096).find('\0') != std::string_view::npos) {
    refuse("{} is not a zip, a tar, a list, IDX images or a CIFAR batch; unpack or convert it.",
           tree.path_of(name));
  }
  read_lists(tree, {file}, catalogue);
}

[[noreturn]] void refuse_unlabelled(const Tree& tree, const Catalogue& catalogue) {
  const std::string path = catalogue.dataset.path;
  if (!catalogue.dataset.layout.empty()) {
    refuse(
        "The images in {} have no labels; put them in a folder for each class, or name a list "
        "of paths and labels.",
        path);
  }
  if (std::ranges::any_of(tree.files(),
                          [](const File& file) { return file.name.ends_with("data_batch_1"); })) {
    refuse("{} is CIFAR's Python version; use its binary version.", path);
  }
  refuse("{} holds no images; name a folder or an archive that has a folder for each class.", path);
}

}  // namespace

int Catalogue::label_of(std::string_view name) {
  const auto [known, added] = labels_.try_emplace(std::string(name), labels_.size());
  if (added) dataset.classes.push_back(valid_utf8(name));
  if (labels_.size() > max_classes) {
    refuse("{} has over {} classes, which is the limit; check its labels.", dataset.path.string(),
           max_classes);
  }
  return known->second;
}

Catalogue read_catalogue(const fs::path& path, const std::vector<std::string>& model_classes,
                         ThreadPool& pool, const Heed& heed) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::exists(status))
    refuse("Cannot find {} ({}); check the path.", path.string(), error.message());
  const bool folder = fs::is_directory(status);
  Tree tree(folder ? path : path.parent_path(), pool, heed);
  Catalogue catalogue;
  catalogue.dataset.path = path;
  catalogue.dataset.storage = tree.storage();
  if (folder) {
    tree.add_folder("");
    read_tree(tree, "", model_classes, catalogue);
  } else {
    read_named_file(tree, path.filename(), model_classes, catalogue);
  }
  const Dataset& dataset = catalogue.dataset;
  if (dataset.items.empty() && (catalogue.stray_images < 2 || dataset.layout == "class folders")) {
    refuse_unlabelled(tree, catalogue);
  }
  if (catalogue.stray_images > 1 && 9 * catalogue.stray_images > dataset.items.size()) {
    const Skipped& example = dataset.skipped.back();
    refuse("{} of the {} images in {} have no class ({} {}); give them one or remove them.",
           catalogue.stray_images, catalogue.stray_images + dataset.items.size(), path.string(),
           example.path, example.reason);
  }
  return catalogue;
}

}  // namespace rectifier::data
