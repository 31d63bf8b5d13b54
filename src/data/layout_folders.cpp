#include <algorithm>
#include <optional>
#include <span>
#include <unordered_set>

#include "data/file_names.h"
#include "data/layouts.h"

namespace rectifier::data {
namespace {

/// Deeper wrapping than this is taken for a class.
constexpr int max_wrapping = 64;

/// A folder as a run of the sorted images.
struct Folder {
  /// With its last '/'.
  std::string_view path;
  std::span<const File* const> images;

  /// An archive stands for the folder of its name.
  std::string_view name() const {
    const std::string_view last = file_name(path.substr(0, path.size() - 1));
    return archive_stem(last).value_or(last);
  }
};

struct Contents {
  std::vector<Folder> folders;
  std::vector<const File*> loose;

  explicit Contents(const Folder& folder) {
    for (auto rest = folder.images; !rest.empty();) {
      const std::string_view name = rest[0]->name;
      const size_t slash = name.find('/', folder.path.size());
      if (slash == std::string_view::npos) {
        loose.push_back(rest[0]);
        rest = rest.subspan(1);
        continue;
      }
      const std::string_view path = name.substr(0, slash + 1);
      const auto inside = [&](const File* file) { return file->name.starts_with(path); };
      folders.push_back({path, {rest.begin(), std::ranges::partition_point(rest, inside)}});
      rest = rest.subspan(folders.back().images.size());
    }
  }
};

/// Most of its images lie in subfolders.
bool is_nested(const Folder& folder) {
  return 2 * Contents(folder).loose.size() < folder.images.size();
}

/// Whether folders are splits. Classes can be called "train" or "test tube" too, but hold their
/// images directly.
bool are_splits(const std::vector<Folder>& folders) {
  size_t named = 0;
  size_t mentioned = 0;
  size_t generic = 0;
  size_t nested = 0;
  bool nested_training = false;
  for (const Folder& folder : folders) {
    const bool deep = is_nested(folder);
    const auto split = split_named(folder.name());
    named += split ? 1 : 0;
    mentioned += split_mentioned(folder.name()) ? 1 : 0;
    generic += is_generic_folder(folder.name()) ? 1 : 0;
    nested += deep ? 1 : 0;
    nested_training = nested_training || (deep && split == Split::train);
  }
  if (mentioned == folders.size() && (nested > 0 || generic == mentioned)) return true;
  return nested_training && (named > 1 || nested == 1);
}

class FolderReader {
 public:
  FolderReader(const Tree& tree, const std::vector<std::string>& model_classes,
               Catalogue& catalogue)
      : tree_(tree), catalogue_(catalogue), known_(model_classes.begin(), model_classes.end()) {}

  void read(const Folder& root) {
    const Contents contents = unwrap(root, true);
    if (contents.folders.empty() || !are_splits(contents.folders)) {
      return read_classes(contents, Split::train);
    }
    for (const File* file : contents.loose) stray_.push_back(file);
    for (const Split split : {Split::train, Split::validation, Split::test, Split::unused}) {
      for (const Folder& folder : contents.folders) {
        if (split_mentioned(folder.name()).value_or(Split::unused) == split)
          read_split(folder, split);
      }
    }
  }

  /// Images that no class folder holds.
  const std::vector<const File*>& stray() const { return stray_; }

  /// Names the other files in class folders, but for those that accompany an image, and the
  /// folders without images among the training classes.
  void report_leftovers(const std::vector<uint8_t>& is_image) {
    std::ranges::sort(class_paths_);
    std::string_view imageless;
    for (size_t i = 0; i < is_image.size(); ++i) {
      const std::string& name = tree_.files()[i].name;
      if (is_image[i] != 0) continue;
      if (tree_.files()[i].location.stamp == 0) {
        catalogue_.dataset.skipped.push_back({tree_.path_of(name), "is a broken link"});
      } else if (in_class_folder(name) && !accompanies_image(name, is_image)) {
        catalogue_.dataset.skipped.push_back({tree_.path_of(name), "is not an image"});
      } else if (const auto folder = beside_classes(name); !folder.empty() && folder != imageless) {
        catalogue_.note("{} holds no images, so it is not a class.", tree_.path_of(folder));
        imageless = folder;
      }
    }
    for (const std::string_view folder : tree_.empty_folders()) {
      if (!folder.empty() && folder_of(folder.substr(0, folder.size() - 1)) == training_path_) {
        catalogue_.note("{} is empty, so it is not a class.", tree_.path_of(folder));
      }
    }
  }

 private:
  /// Goes down through folders that only wrap others.
  Contents unwrap(const Folder& folder, bool at_root) {
    Contents contents(folder);
    for (int depth = 0; depth < max_wrapping && contents.folders.size() == 1; ++depth) {
      const Folder only = contents.folders[0];
      if (!is_nested(only) || known_.contains(only.name())) break;
      if (at_root && split_named(only.name()) && !are_splits(Contents(only).folders)) break;
      stray_.insert(stray_.end(), contents.loose.begin(), contents.loose.end());
      contents = Contents(only);
    }
    return contents;
  }

  void read_split(const Folder& folder, Split split) {
    if (split == Split::unused) {
      catalogue_.note("{} is not a training, validation or test folder, and is left out.",
                      tree_.path_of(folder.path));
    } else if (!is_nested(folder)) {
      catalogue_.note("{} has no class folders, and is left out.", tree_.path_of(folder.path));
    } else {
      read_classes(unwrap(folder, false), split);
    }
  }

  void read_classes(const Contents& contents, Split split) {
    stray_.insert(stray_.end(), contents.loose.begin(), contents.loose.end());
    for (const Folder& folder : contents.folders) {
      known_.insert(folder.name());
      class_paths_.push_back(folder.path);
      if (split == Split::train)
        training_path_ = folder_of(folder.path.substr(0, folder.path.size() - 1));
      const int label = catalogue_.label_of(folder.name());
      for (const File* file : folder.images) {
        catalogue_.dataset.items.push_back({file->name, label, split, file->location});
      }
    }
  }

  bool in_class_folder(std::string_view name) const {
    const auto after = std::ranges::upper_bound(class_paths_, name);
    return after != class_paths_.begin() && name.starts_with(after[-1]);
  }

  /// The folder, among the training classes but not one of them, that a file lies in; or nothing.
  std::string_view beside_classes(std::string_view name) const {
    if (!training_path_ || !name.starts_with(*training_path_) || in_class_folder(name)) return {};
    return name.substr(0, name.find('/', training_path_->size()) + 1);
  }

  /// As 1.txt or 1.jpg.json does 1.jpg.
  bool accompanies_image(std::string_view name, const std::vector<uint8_t>& is_image) const {
    const std::string stem(without_extension(name));
    if (has_image_extension(stem)) return true;
    const std::string prefix = stem + '.';
    const std::vector<File>& files = tree_.files();
    for (auto file = std::ranges::lower_bound(files, prefix, {}, &File::name);
         file != files.end() && file->name.starts_with(prefix); ++file) {
      if (is_image[file - files.begin()] != 0) return true;
    }
    return false;
  }

  const Tree& tree_;
  Catalogue& catalogue_;
  std::unordered_set<std::string_view> known_;
  std::vector<const File*> stray_;
  std::vector<std::string_view> class_paths_;
  std::optional<std::string_view> training_path_;
};

}  // namespace

void read_class_folders(const Tree& tree, const std::vector<std::string>& model_classes,
                        Catalogue& catalogue) {
  const std::vector<uint8_t> is_image = tree.mark_images();
  std::vector<const File*> images;
  for (size_t i = 0; i < is_image.size(); ++i) {
    if (is_image[i] != 0) images.push_back(&tree.files()[i]);
  }
  if (images.empty()) return;
  catalogue.dataset.layout = "class folders";
  catalogue.dataset.items.reserve(images.size());
  FolderReader reader(tree, model_classes, catalogue);
  reader.read({"", images});
  reader.report_leftovers(is_image);
  for (const File* file : reader.stray()) {
    catalogue.dataset.skipped.push_back(
        {tree.path_of(file->name), "lies outside the class folders"});
  }
  catalogue.stray_images = reader.stray().size();
}

}  // namespace rectifier::data
