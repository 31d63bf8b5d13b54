#include "rectifier/search.h"

#include <gmock/gmock.h>

#include "api/listener.h"
#include "model/model_file.h"
#include "search/index_lock.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;
using testing::EndsWith;
using testing::HasSubstr;

void save_random_model(const fs::path& path, unsigned seed) {
  model::Model made{model::start_graph("toy", 16, 16), {"a", "b"}, {16, 16}};
  made.graph.append("hidden", model::FullyConnected{24});
  made.graph.append("classifier", model::FullyConnected{2});
  made.weights = [&](int index) {
    std::mt19937 random(seed + index);
    std::vector<float> numbers(made.graph.parameters[index].elements());
    for (float& number : numbers) number = std::normal_distribution<float>(0, 1e-3F)(random);
    return model::Values::own(numbers);
  };
  model::save_model(path, made);
}

class Searching : public testing::Test {
 protected:
  Searching() {
    test::write_toy_classes(options.folder, {{"a", 10}, {"b", 10}});
    save_random_model(options.model, 1);
  }

  IndexResult index() { return index_images(options, listener); }
  std::string index_refusal() {
    return test::refusal([&] { index(); });
  }
  void add_image(const std::string& name) {
    test::write_text(folder / name, test::toy_image(0, random));
  }

  std::vector<Match> matches(const std::string& query, SearchOptions search = {}) {
    search.index = options.out;
    search.images = {folder / query};
    std::vector<Match> found;
    search_index(search, [&](const Matches& result) { found = result.matches; }, listener);
    return found;
  }

  /// added, changed, removed, embedded
  std::array<int64_t, 4> changes() {
    const IndexResult result = index();
    return {result.added, result.changed, result.removed, result.embedded};
  }

  const test::TemporaryFolder folder;
  IndexOptions options{folder / "model.safetensors", folder / "photos", folder / "photos.index"};
  test::Listener listener;
  std::mt19937 random{77};
};

TEST_F(Searching, EmbedsOnlyBytesThatItHasNotSeen) {
  EXPECT_EQ(changes(), (std::array<int64_t, 4>{20, 0, 0, 20}));
  EXPECT_EQ(changes(), (std::array<int64_t, 4>{0, 0, 0, 0}));
  add_image("photos/new.ppm");
  add_image("photos/a/1.ppm");
  fs::remove(folder / "photos/a/2.ppm");
  fs::rename(folder / "photos/a/3.ppm", folder / "photos/b/moved.ppm");
  fs::last_write_time(folder / "photos/a/4.ppm", fs::file_time_type::clock::now());
  EXPECT_EQ(changes(), (std::array<int64_t, 4>{2, 1, 2, 2}));

  const std::vector<Match> updated = matches("photos/a/1.ppm", {.top = 99});
  ASSERT_EQ(updated.size(), 20U);
  EXPECT_THAT(updated[0], testing::FieldsAre(folder / "photos/a/1.ppm", 0));
  options.rebuild = true;
  index();
  const std::vector<Match> rebuilt = matches("photos/a/1.ppm", {.top = 99});
  for (size_t i = 0; i < updated.size(); ++i) {
    EXPECT_EQ(updated[i].path, rebuilt[i].path);
    EXPECT_NEAR(updated[i].distance, rebuilt[i].distance, 0.02 * rebuilt[i].distance);
  }
}

TEST_F(Searching, KeepsItsBitsAndChangesThemWithoutEmbedding) {
  options.bits = 28;
  index();
  options.bits.reset();
  EXPECT_EQ(index().bits, 28);
  options.bits = 1024;
  const IndexResult result = index();
  EXPECT_TRUE(result.trained);
  EXPECT_EQ(result.embedded, 0);
  EXPECT_THAT(matches("photos/b/3.ppm", {.top = 1, .shortlist = 1})[0].path, EndsWith("b/3.ppm"));
  for (const int bits : {27, 1025}) {
    options.bits = bits;
    EXPECT_THAT(index_refusal(), HasSubstr("from 28 to 1024"));
  }
}

TEST_F(Searching, OutlivesItsModelAndNeverMixesTwo) {
  index();
  add_image("query.ppm");
  const Match before = matches("query.ppm")[0];
  const std::string bytes = test::read_text(options.out);
  save_random_model(options.model, 50);
  EXPECT_THAT(index_refusal(), HasSubstr("was made with another model"));
  EXPECT_EQ(test::read_text(options.out), bytes);
  EXPECT_THAT(matches("query.ppm")[0], testing::FieldsAre(before.path, before.distance));

  const fs::path other = std::exchange(options.model, options.out);
  add_image("photos/new.ppm");
  EXPECT_EQ(index().embedded, 1);
  options.model = other;
  options.rebuild = true;
  EXPECT_EQ(index().embedded, 21);
  EXPECT_NE(matches("query.ppm")[0].distance, before.distance);
}

TEST_F(Searching, FollowsItsImagesOrSaysThatTheyAreGone) {
  index();
  add_image("query.ppm");
  fs::create_directory(folder / "moved");
  fs::rename(options.folder, folder / "moved/photos");
  matches("query.ppm");
  EXPECT_THAT(std::exchange(listener.warnings, ""), HasSubstr("is no longer there"));
  fs::rename(options.out, folder / "moved/photos.index");
  options.out = folder / "moved/photos.index";
  EXPECT_THAT(matches("query.ppm")[0].path, HasSubstr("/moved/photos/"));
  EXPECT_EQ(listener.warnings, "");
  fs::remove_all(folder / "moved/photos/a");
  EXPECT_THAT(matches("query.ppm")[0].path, HasSubstr("/moved/photos/"));
  options.folder = folder / "moved";
  EXPECT_EQ(index().embedded, 0);
}

TEST_F(Searching, DoesNotTradeOneFolderForAnotherUnasked) {
  index();
  fs::copy(options.folder, folder / "copy", fs::copy_options::recursive);
  options.folder = folder / "copy";
  EXPECT_EQ(index().embedded, 0);
  options.folder = folder / "namesakes";
  test::write_toy_classes(options.folder, {{"a", 10}, {"b", 10}}, 2);
  EXPECT_THAT(index_refusal(), HasSubstr("whose images it would lose"));
  add_image("more/1.ppm");
  options.folder = folder / "more";
  EXPECT_THAT(index_refusal(), HasSubstr("whose images it would lose"));
  options.rebuild = true;
  EXPECT_EQ(index().images, 1);
  EXPECT_EQ(matches("photos/a/0.ppm").size(), 1U);
}

TEST_F(Searching, ReplacesNothingButAnIndex) {
  options.rebuild = true;
  const std::string bytes = test::read_text(options.model);
  for (const fs::path& out : {options.model, options.folder, folder / "photos/a/0.ppm"}) {
    options.out = out;
    EXPECT_THAT(index_refusal(), HasSubstr("which is not an index"));
  }
  EXPECT_EQ(test::read_text(options.model), bytes);
  options.out = folder / "missing/photos.index";
  EXPECT_THAT(index_refusal(), HasSubstr("Cannot write"));
}

TEST_F(Searching, LeavesTheIndexWholeWhenStoppedOrOutrun) {
  index();
  const std::string bytes = test::read_text(options.out);
  options.bits = 64;
  add_image("photos/new.ppm");
  for (const int patience : {1, 2, 5}) {
    test::Listener impatient(patience);
    EXPECT_THROW(index_images(options, impatient), Stopped);
  }
  const search::IndexLock other(options.out);
  EXPECT_THAT(index_refusal(), HasSubstr("Another job is writing"));
  EXPECT_EQ(matches("photos/new.ppm").size(), 10U);
  EXPECT_EQ(test::read_text(options.out), bytes);
}

TEST_F(Searching, NamesEachUnreadableFileAndKeepsEachCopy) {
  for (const char* name : {"1", "2"}) {
    test::write_text(options.folder / name / "broken.jpg", "no picture");
    fs::copy_file(folder / "photos/a/0.ppm", options.folder / name / "copy.ppm");
  }
  options.strict = true;
  EXPECT_THAT(index_refusal(), HasSubstr("1/broken.jpg"));
  EXPECT_FALSE(fs::exists(options.out));
  options.strict = false;
  const IndexResult result = index();
  EXPECT_EQ(result.images, 22);
  ASSERT_EQ(result.skipped.size(), 2U);
  EXPECT_THAT(result.skipped[1].path, EndsWith("2/broken.jpg"));
  const std::vector<Match> found = matches("photos/a/0.ppm");
  EXPECT_EQ(found[2].distance, 0);
  EXPECT_GT(found[3].distance, 0);
}

TEST_F(Searching, RefusesOptionsThatContradictEachOther) {
  index();
  const auto refusal = [&](const SearchOptions& search) {
    return test::refusal([&] { matches("photos/a/0.ppm", search); });
  };
  EXPECT_THAT(refusal({.top = 0}), HasSubstr("--top"));
  EXPECT_THAT(refusal({.shortlist = 9}), HasSubstr("fewer than the 10"));
  EXPECT_THAT(refusal({.exact = true, .shortlist = 15}), HasSubstr("would do nothing"));
  EXPECT_THAT(refusal({.report = options.out}), HasSubstr("would replace"));
}

}  // namespace
}  // namespace rectifier
