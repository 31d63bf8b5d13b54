#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "data/training_data.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace rectifier::data {

namespace fs = std::filesystem;
using test::refusal;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

using Names = std::vector<std::string>;
/// Contents by name.
using Files = std::map<std::string, std::string>;

inline fs::path fixture(const std::string& name) { return "tests/data/fixtures/" + name; }

std::string contents_of(const fs::path& path);
/// Random pixels, which differ for each seed.
Image noise(uint64_t seed, Size size = {8, 8});
std::string png(uint64_t seed, Size size = {8, 8});
std::string jpeg(const Image& image);
/// An archive of the kind that `name` ends in; for a bare ".gz", the first file compressed.
std::string archive(const std::string& name, const Files& files);
int largest_difference(const Image& a, const Image& b);
double mean_difference(const Image& a, const Image& b);

/// "name class split" for each item.
Names listing(const Dataset& dataset);
/// What the network would be shown of a sample, before colour, mean and flip.
Image shown(const Sample& sample, Size input);
/// All that a back end would make of each sample, as text.
Names transcript(Loader loader, Size input);

/// A folder for data and an empty cache.
class Workspace : public testing::Test {
 protected:
  Workspace();
  ~Workspace() override;

  fs::path write(const std::string& name, const std::string& contents) const;
  void write(const Files& files) const;
  /// Writes a different picture to each name.
  void pictures(const Names& names);
  /// Adds `count` pictures to a folder.
  void fill(const std::string& folder, int count, Size size = {8, 8});

  Dataset find(const std::string& name = "") { return find_dataset(root / name, pool); }
  std::string refusal_of(const std::string& name = "");
  TrainingData prepare(const std::string& name = "");
  /// Whether preparing had to go through the images.
  bool reads_again();

  test::TemporaryFolder scratch;
  fs::path root = scratch / "data";
  fs::path cache = scratch / "cache";
  ThreadPool pool{3};
  TrainingOptions options{.view = {{6, 6}, {8, 8}}};

 private:
  uint64_t next_seed_ = 1000;
};

}  // namespace rectifier::data
