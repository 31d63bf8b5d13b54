#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/dataset.h"
#include "data/tree.h"

// One reader for each way of laying out a data set. A reader that returns false has found nothing
// of its kind and added nothing.
namespace rectifier::data {

/// A Dataset in the making. Its classes are those of all splits, in the order met.
class Catalogue {
 public:
  Dataset dataset;
  /// The format gives the classes' order.
  bool ordered = false;
  /// Images that have no label.
  size_t stray_images = 0;

  int label_of(std::string_view name);
  void add(const File& file, std::string_view class_name, Split split) {
    dataset.items.push_back({file.name, label_of(class_name), split, file.location});
  }

  template <class... Args>
  void note(fmt::format_string<Args...> sentence, Args&&... args) {
    dataset.notes.push_back(fmt::format(sentence, std::forward<Args>(args)...));
  }

 private:
  std::unordered_map<std::string, int> labels_;
};

/// `model_classes` helps to tell a lone class's folder from one that wraps the data.
void read_class_folders(const Tree& tree, const std::vector<std::string>& model_classes,
                        Catalogue& catalogue);

bool is_list(std::string_view name);
/// Lists of paths and labels. One on the disk may name any file, and one in an archive only
/// members.
void read_lists(const Tree& tree, const std::vector<File>& lists, Catalogue& catalogue);

bool is_idx_images(std::string_view name);
bool is_idx_labels(std::string_view name);
bool read_idx(const Tree& tree, Catalogue& catalogue);

bool is_cifar_batch(std::string_view name);
bool is_cifar_names(std::string_view name);
bool read_cifar(const Tree& tree, Catalogue& catalogue);

/// Opens ILSVRC's archives where the tree lacks what they hold, and finds its labels nearby.
/// `named` is the file that the user named, if any.
void gather_ilsvrc(Tree& tree, std::string_view named);
/// ILSVRC with its validation images in one folder. Otherwise it is class folders.
bool read_ilsvrc(const Tree& tree, Catalogue& catalogue);

}  // namespace rectifier::data
