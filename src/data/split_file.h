#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/dataset.h"

// split.csv: a row an image, with its path, class, side and a hash of its bytes.
namespace rectifier::data {

struct Record;

void write_split_file(const std::filesystem::path& path, const Dataset& dataset,
                      const std::vector<Record>& records);

/// A split file, matched by name to a data set's items.
class SplitFile {
 public:
  SplitFile(const std::filesystem::path& path, const Dataset& dataset);

  bool lists(size_t item) const { return row_of_[item] >= 0; }
  bool lists_any(Split split) const;
  size_t listed_items() const;
  /// Rows for training or validation whose images are not in the data set.
  size_t missing_rows() const;

  /// Gives the listed items their sides.
  void apply(Dataset& dataset) const;

  /// Refuses, with what differs, unless the usable images are the ones that the file was written
  /// from.
  void require_same_data(const Dataset& dataset, const std::vector<Record>& records) const;

  /// Whether most of a few training images, read now, have the bytes that they had.
  bool describes(const Dataset& dataset) const;

  /// Whether most of a few images, under any name, have the bytes of a training image.
  bool trained_on(const Dataset& dataset) const;

 private:
  struct Row {
    std::string name;
    std::string class_name;
    std::string hash;
    Split split;
    int64_t item = -1;
  };

  void read(const std::filesystem::path& path);
  size_t match(const Dataset& dataset, bool from_common_folder);

  std::vector<Row> rows_;
  std::vector<int64_t> row_of_;
};

/// If `path` is a run's split of these data, gives the items its sides, and `unused` to the others.
bool take_run_split(Dataset& dataset, const std::filesystem::path& path);

/// Whether `path` is the split of a run that was trained on most of these images.
bool run_trained_on(const Dataset& dataset, const std::filesystem::path& path);

}  // namespace rectifier::data
