#include "search/index_file.h"

#include <gmock/gmock.h>

#include "search/index_lock.h"
#include "search/indexing.h"
#include "search/samples.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"

namespace rectifier::search {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class StoredIndex : public testing::Test {
 protected:
  StoredIndex() {
    const Encoder encoder{shape, model::Values::own(test::noise(1, shape.weights(), 1).values)};
    const std::vector<uint32_t> groups = group_codes(std::vector<uint32_t>{7, 8}, 1);
    const std::vector<Entry> entries{{"a.png", 1, 2}, {"b/\xff\n.png", 3, 4}};
    write_index(path, {{"typed", "/absolute", "../near"},
                       std::as_bytes(std::span("model")),
                       entries,
                       {rows.view(), {groups, 2, 1}, encoder},
                       {2, 0.5},
                       1});
    bytes = test::read_text(path);
  }

  std::string refusal_of(const std::string& changed) const {
    test::write_text(path, changed);
    return test::refusal([&] { IndexFile(path).verify_features(); });
  }

  const test::TemporaryFolder folder;
  const fs::path path = folder / "photos.index";
  const EncoderShape shape{3, 1, 1, 28};
  const Matrix rows = test::noise(2, 3, 2);
  std::string bytes;
};

TEST_F(StoredIndex, GivesBackWhatWasWritten) {
  const IndexFile index(path);
  EXPECT_EQ(index.count(), 2);
  EXPECT_EQ(index.bits(), 28);
  EXPECT_THAT(index.entry(1), testing::FieldsAre("b/\xff\n.png", 3, 4));
  EXPECT_THAT(index.folder(), testing::FieldsAre("typed", "/absolute", "../near"));
  EXPECT_THAT(index.shortlist(), testing::FieldsAre(2, 0.5));
  EXPECT_EQ(index.unfitted(), 1);
  EXPECT_STREQ(reinterpret_cast<const char*>(index.model().data()), "model");
  EXPECT_EQ(index.collection().features[1][2], rows[1][2]);
  EXPECT_EQ(index.collection().codes.groups[1], 8U);
}

TEST_F(StoredIndex, IsRefusedWhereverItIsCut) {
  for (size_t size = 1; size < bytes.size(); size += size < 40 ? 1 : 11) {
    EXPECT_THAT(refusal_of(bytes.substr(0, size)), HasSubstr("cut short")) << size;
  }
  EXPECT_THAT(refusal_of(bytes + "x"), HasSubstr("past its end"));
}

TEST_F(StoredIndex, IsRefusedIfAnyByteButPaddingChanges) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] == 0 && at >= 200) continue;
    std::string changed = bytes;
    changed[at] ^= 0x40;
    EXPECT_THAT(refusal_of(changed), HasSubstr(path.string())) << at;
  }
}

TEST_F(StoredIndex, NamesNoImageOutsideItsFolder) {
  const IndexFile good(path);
  for (const char* name : {"/etc/a.png", "../a.png", "b/../../a.png"}) {
    const std::array<Entry, 2> entries{{{"a.png"}, {name}}};
    write_index(path, {good.folder(), good.model(), entries, good.collection(), good.shortlist()});
    EXPECT_THAT(test::refusal([&] { IndexFile(path).entry(1); }), HasSubstr("outside its folder"));
  }
}

TEST_F(StoredIndex, NamesForeignAndNewerFiles) {
  EXPECT_THAT(refusal_of(""), HasSubstr("is not an index"));
  EXPECT_THAT(refusal_of("P6\n1 1\n255\nabc"), HasSubstr("is not an index"));
  bytes[16] = 2;
  EXPECT_THAT(refusal_of(bytes), HasSubstr("has index format 2"));
}

TEST_F(StoredIndex, OpensWithoutLookingAtItsFeatures) {
  bytes.replace(bytes.size() - 24, 24, 24, 'x');
  EXPECT_THAT(refusal_of(bytes), HasSubstr("its features have changed"));
  EXPECT_EQ(IndexFile(path).count(), 2);
}

TEST_F(StoredIndex, HasOneWriterWhoClearsUpAfterAKilledOne) {
  test::write_text(folder / ".photos.index.123.partial", "half");
  test::write_text(folder / ".photos.index.2.456.partial", "another index's");
  {
    const IndexLock first(path);
    EXPECT_THAT(test::refusal([&] { IndexLock{path}; }), HasSubstr("Another job is writing"));
    EXPECT_TRUE(fs::exists(folder / ".photos.index.lock"));
  }
  EXPECT_EQ(test::refusal([&] { IndexLock{path}; }), "not refused");
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(folder.path()), {}),
              testing::UnorderedElementsAre(path, folder / ".photos.index.2.456.partial"));
}

TEST(FeatureStore, KeepsWhatMemoryWouldNotHoldInANamelessFile) {
  const test::TemporaryFolder folder;
  const Matrix rows = test::noise(3, 2000, 3);
  FeatureStore store(3, 2000, folder.path(), 0);
  const std::array kept{store.add(rows[0]), store.add(rows[1]), store.add(rows[2])};
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(std::equal(kept[i], kept[i] + 2000, rows[i].begin()));
  EXPECT_TRUE(fs::is_empty(folder.path()));
  EXPECT_THAT(test::refusal([&] { store.add(std::vector<float>{NAN}); }), HasSubstr("not finite"));
}

TEST(Indexing, KeepsItsEncoderAndRightCodesUntilAThirdOfTheImagesAreNew) {
  const test::TemporaryFolder folder;
  const fs::path path = folder / "index";
  const Matrix rows = test::clusters(400, 6, 3, 4);
  ThreadPool pool(2);
  const auto trains = [&](int64_t first, int64_t end, int bits) {
    std::optional<IndexFile> before;
    if (fs::exists(path)) before.emplace(path);
    std::vector<Entry> entries;
    std::vector<int64_t> known;
    for (int64_t row = first; row < end; ++row) {
      entries.push_back({"name", 0, static_cast<uint64_t>(row)});
      const int64_t old = before ? row - static_cast<int64_t>(before->entry(0).content) : -1;
      known.push_back(before && old < before->count() ? old : -1);
    }
    const Features some = rows.view().part(first, end - first);
    const Indexed indexed =
        make_index(path, {{}, {}, entries, some, before ? &*before : nullptr, known}, bits, pool,
                   [](int64_t, int64_t) {});
    const IndexFile after(path);
    const Collection stored = after.collection();
    EXPECT_THAT(stored.codes.groups, testing::ElementsAreArray(group_codes(
                                         encode(stored.encoder, some, pool), words_for(bits))));
    return indexed.trained;
  };
  EXPECT_TRUE(trains(0, 1, 64));
  EXPECT_TRUE(trains(0, 200, 64));
  EXPECT_FALSE(trains(7, 250, 64));
  EXPECT_FALSE(trains(7, 280, 64));
  EXPECT_TRUE(trains(7, 310, 64));  // Small additions add up.
  EXPECT_FALSE(trains(7, 320, 64));
  EXPECT_TRUE(trains(7, 320, 32));
}

}  // namespace
}  // namespace rectifier::search
