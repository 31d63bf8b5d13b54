#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/random.h"
#include "model/model_file.h"
#include "model/network.h"
#include "model/toml_table.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace rectifier::model {
namespace {

using test::refusal;
using testing::AllOf;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

TEST(TomlTable, ReadsEachType) {
  TomlTable table = TomlTable::parse(
      "on = true\ncount = 3\nrate = 1\nfit = 'pad'\nsteps = [1, 2]\nscales = 0.5\n[inner]\nx = 2.5",
      "recipe.toml");
  EXPECT_EQ(table.boolean("on"), true);
  EXPECT_EQ(table.integer("count", 0, 9), 3);
  EXPECT_EQ(table.number("rate", 0, 1), 1.0);
  EXPECT_EQ(table.choice("fit", {"crop", "pad"}), 1);
  EXPECT_EQ(table.integers("steps", 0, 9), (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(table.numbers("scales", 0, 1), std::vector{0.5});
  EXPECT_EQ(table.text("absent"), std::nullopt);
  EXPECT_THAT(refusal([&] { table.finish(); }), AllOf(HasSubstr("'inner'"), HasSubstr("line 7")));
  EXPECT_EQ(table.table("inner").value_or(table).text_or_number("x"), "2.5");
  table.finish();
  EXPECT_EQ(refusal([&] { table.integer("count", 4, 9); }),
            "recipe.toml, line 2: count must be a whole number from 4 to 9, not 3.");
  EXPECT_THAT(refusal([&] { table.number("on", 0, 1); }), HasSubstr("not true"));
  EXPECT_THAT(refusal([&] { table.boolean("count"); }), HasSubstr("true or false"));
}

TEST(TomlTable, AnAssignmentNeedsNoQuotes) {
  EXPECT_EQ(TomlTable::assignment("lr=1e-2", "--set").number("lr", 0, 1), 0.01);
  EXPECT_EQ(TomlTable::assignment("init=he-2015", "--set").text("init"), "he-2015");
  EXPECT_EQ(TomlTable::assignment("a=x\"y\\", "--set").text("a"), "x\"y\\");
  EXPECT_EQ(refusal([] { TomlTable::assignment("lr=fast", "--set").number("lr", 0, 1); }),
            "--set: lr must be a number from 0 to 1, not \"fast\".");
  EXPECT_THAT(refusal([] { TomlTable::assignment("lr", "--set"); }), HasSubstr("key=value"));
}

TEST(TomlTable, HugeDeepOrBrokenTextIsRefused) {
  std::string dotted;
  for (int part = 0; part < 500'000; ++part) dotted += "a.";
  for (const std::string& text : std::vector<std::string>{
           std::string(TomlTable::max_bytes + 1, ' '), "a = " + std::string(100'000, '['),
           dotted + "a = 1", "[\n", "[[#", "[.", "a = {,", "a = [}", "a = 1979-05-27T"}) {
    EXPECT_THAT(refusal([&] { TomlTable::parse(text, "odd.toml"); }), HasSubstr("odd.toml"));
  }
}

TEST(TomlTable, QuotedTextComesBack) {
  for (const std::string text : {"", "a\"b'c\\d", "line\nbreak\t\x01", "\xE7\x8C\xAB"}) {
    EXPECT_EQ(TomlTable::parse("a = " + toml_string(text), "text").text("a"), text);
  }
  // A file's name need not be UTF-8, and TOML must be.
  EXPECT_EQ(TomlTable::parse("a = " + toml_string("r\xE9seau"), "text").text("a"),
            "r\xEF\xBF\xBDseau");
}

class Files : public testing::Test {
 protected:
  /// A model whose tensor i is i, i + 1, i + 2...
  static Model counting_model() {
    Model model{load_network("prelu-tiny", {.size = Size{4, 6}, .width = 0.1, .classes = 3}).graph,
                {"<b>\"a\", b", "=1+1", "\xE7\x8C\xAB"},
                {5, 7, Fit::pad, {std::vector<float>(105, 9.5F), 5, 7, {0.1F, 0.2F, 0.3F}}}};
    model.weights = [parameters = model.graph.parameters](int index) {
      std::vector<float> numbers(parameters[index].elements());
      for (float next = static_cast<float>(index); float& number : numbers) number = next++;
      return Values::own(numbers);
    };
    return model;
  }

  std::string saved_bytes() const {
    save_model(path, counting_model());
    return std::string(MappedFile(path).text());
  }

  /// Faster than write_file, which waits for the disk.
  void put(const std::string& bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
  }

  std::string refusal_of(const std::string& bytes) const {
    put(bytes);
    return refusal([&] { load_model(path); });
  }

  static std::string with_header(const std::string& header, const std::string& data = "") {
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
    return std::string(length.begin(), length.end()) + header + data;
  }

  test::TemporaryFolder folder;
  std::filesystem::path path = folder / "model.safetensors";
};

TEST_F(Files, AModelComesBackWhole) {
  Model saved = counting_model();
  saved.extra = {{"step", "12"}};
  saved.preprocessing.filter = Filter::bicubic;
  const auto filled_with = [&](float value) {
    return [&, value](int index) {
      return Values::own(std::vector<float>(saved.graph.parameters[index].elements(), value));
    };
  };
  saved.velocities = {{2, 5}, filled_with(-1)};
  saved.averages = {{0, 2}, filled_with(-2)};
  save_model(path, saved);
  const Model loaded = load_model(path);
  std::filesystem::remove(path);

  EXPECT_EQ(to_toml(loaded.graph), to_toml(saved.graph));
  EXPECT_EQ(loaded.classes, saved.classes);
  EXPECT_EQ(loaded.extra, saved.extra);
  EXPECT_EQ(loaded.preprocessing.frame_width, 7);
  EXPECT_EQ(loaded.preprocessing.fit, Fit::pad);
  EXPECT_EQ(loaded.preprocessing.normalisation.mean, saved.preprocessing.normalisation.mean);
  EXPECT_EQ(loaded.preprocessing.normalisation.mean_height, 5);
  EXPECT_THAT(loaded.preprocessing.normalisation.scale, ElementsAre(0.1F, 0.2F, 0.3F));
  for (int index = 0; index < std::ssize(saved.graph.parameters); ++index) {
    EXPECT_THAT(loaded.weights(index).numbers, ElementsAreArray(saved.weights(index).numbers));
  }
  EXPECT_EQ(loaded.preprocessing.filter, Filter::bicubic);
  EXPECT_THAT(loaded.velocities.parameters, ElementsAre(2, 5));
  EXPECT_THAT(loaded.squares.parameters, ElementsAre());
  EXPECT_THAT(loaded.averages.parameters, ElementsAre(0, 2));
  EXPECT_THAT(loaded.velocities.values(2).numbers, testing::Each(-1));
  EXPECT_THAT(loaded.averages.values(2).numbers, testing::Each(-2));
}

// Release 0.1.0 trained it, with every kind of layer that it had. tests/exchange checks a
// prediction.
TEST_F(Files, AReleasedModelOpensWhole) {
  const SafetensorsFile released("tests/model/fixtures/format-1.safetensors");
  ASSERT_EQ(released.metadata().at("rectifier.format_version"), "1");
  const Model model = load_model(released);
  EXPECT_THAT(model.classes, ElementsAre("dark", "light"));
  EXPECT_EQ(model.preprocessing.filter, Filter::bilinear);
  save_model(path, model);
  const SafetensorsFile rewritten(path);
  EXPECT_EQ(rewritten.metadata().at("rectifier.format_version"), "2");
  EXPECT_EQ(rewritten.metadata().size(), released.metadata().size());
  ASSERT_EQ(rewritten.tensors().size(), released.tensors().size());
  for (const auto& [name, tensor] : released.tensors()) {
    EXPECT_TRUE(std::ranges::equal(rewritten.tensors().at(name).bytes, tensor.bytes)) << name;
  }
}

// Written by hand from docs/formats.md. Every later release must open it.
TEST_F(Files, FormatVersionOneOpens) {
  const std::string header = R"({"__metadata__": {
    "rectifier.format_version": "1",
    "rectifier.network": "size = '1x1'\nclasses = 2\nlayers = [{ type = 'classifier' }]",
    "rectifier.classes": "[\"cat\", \"dog\"]",
    "rectifier.preprocessing":
      "{\"frame\": [2, 3], \"fit\": \"stretch\", \"mean_size\": [1, 1], \"scale\": [1, 2, 4]}"},
    "classifier.weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
    "classifier.bias": {"dtype": "F32", "shape": [2], "data_offsets": [24, 32]},
    "preprocessing.mean": {"dtype": "F32", "shape": [1, 1, 3], "data_offsets": [32, 44]}})";
  const auto data =
      std::bit_cast<std::array<char, 44>>(std::array<float, 11>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  put(with_header(header, {data.begin(), data.end()}));
  const Model model = load_model(path);
  EXPECT_THAT(model.classes, ElementsAre("cat", "dog"));
  EXPECT_THAT(model.weights(0).numbers, ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(model.weights(1).numbers, ElementsAre(7, 8));
  EXPECT_THAT(model.velocities.parameters, ElementsAre());
  EXPECT_EQ(model.preprocessing.frame_width, 3);
  EXPECT_EQ(model.preprocessing.fit, Fit::stretch);
  EXPECT_THAT(model.preprocessing.normalisation.mean, ElementsAre(9, 10, 11));
  EXPECT_THAT(model.preprocessing.normalisation.scale, ElementsAre(1, 2, 4));
}

TEST_F(Files, WholeCacheLinesAreAlignedAndNotCopied) {
  const std::vector<TensorShape> shapes{{"odd", {3}}, {"even", {4, 8}}};
  write_safetensors(path, {}, shapes,
                    [](int index) { return Values::own(std::vector<float>(index == 0 ? 3 : 32)); });
  const SafetensorsFile file(path);
  const void* start = file.values(shapes[1]).numbers.data();
  EXPECT_EQ(start, file.tensors().at("even").bytes.data());
  EXPECT_EQ(std::bit_cast<uintptr_t>(start) % 64, 0);
  EXPECT_THAT(refusal([&] { file.values({"even", {8, 4}}); }), HasSubstr("[4, 8], not F32 [8, 4]"));
  EXPECT_THAT(refusal([&] { file.values({"other", {1}}); }), HasSubstr("no tensor other"));
}

TEST_F(Files, UnalignedTensorsOfOtherWritersAreRead) {
  put(with_header(R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} )",
                  std::string("\0\0\xC0\x3F", 4)));
  EXPECT_THAT(SafetensorsFile(path).values({"a", {1}}).numbers, ElementsAre(1.5F));
}

TEST_F(Files, AFailedSaveKeepsTheOldFile) {
  const std::string before = saved_bytes();
  Model broken = counting_model();
  broken.weights = [](int) { return Values::own({1}); };
  EXPECT_THROW(save_model(path, broken), Error);
  EXPECT_EQ(MappedFile(path).text(), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(Files, EveryTruncationIsRefused) {
  const std::string whole = saved_bytes();
  for (size_t size = 9; size < whole.size(); size += 1 + size / 20) {
    EXPECT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("cut short")) << size;
  }
  EXPECT_THAT(refusal_of(whole.substr(0, whole.size() - 1)), HasSubstr("cut short"));
  EXPECT_THAT(refusal_of(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of(whole + "x"), HasSubstr("damaged"));
}

TEST_F(Files, ForeignAndNewerFilesAreRefusedWithTheReason) {
  EXPECT_THAT(refusal_of("PK\x03\x04 a PyTorch checkpoint"), HasSubstr("not a safetensors"));
  EXPECT_THAT(refusal_of(std::string(8, '\xFF') + "{}"), HasSubstr("not a safetensors"));
  EXPECT_THAT(refusal_of(with_header("{}")), HasSubstr("no Rectifier model"));
  EXPECT_THAT(refusal_of(with_header(R"({"__metadata__":{"rectifier.format_version":"3"}})")),
              HasSubstr("update Rectifier"));
  EXPECT_THAT(refusal_of(with_header(R"({"__metadata__":{"rectifier.format_version":"1"}})")),
              HasSubstr("incomplete"));
  const auto nested = [](size_t lists) {
    return "{\"a\":" + std::string(lists, '[') + std::string(lists, ']') + "}";
  };
  for (const size_t lists : {64, 200'000}) {
    EXPECT_THAT(refusal_of(with_header(nested(lists))), HasSubstr("limit of 64 levels"));
  }
  EXPECT_THAT(
      refusal_of(with_header(R"({"__metadata__":{"a":"\")" + std::string(99, '[') + "\"}}")),
      HasSubstr("no Rectifier model"));
  for (const std::string& header : std::vector<std::string>{
           nested(63), "{\"a\":1}", R"({"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}})",
           R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[4,0]}})"}) {
    EXPECT_THAT(refusal_of(with_header(header, "1234")), HasSubstr("damaged"));
  }
}

TEST_F(Files, RandomDamageToTheHeaderIsReadOrRefused) {
  const std::string whole = saved_bytes();
  uint32_t header = 0;
  std::memcpy(&header, whole.data(), sizeof(header));
  const std::string_view letters = "019-.e\",[]{}x\\\xFF";
  RandomStream random(3, Purpose::synthetic, 0);
  int refused = 0;
  constexpr int trials = 1500;
  for (int trial = 0; trial < trials; ++trial) {
    std::string bytes = whole;
    bytes[random.below(header)] = letters[random.below(letters.size())];
    refused += refusal_of(bytes) == "not refused" ? 0 : 1;
  }
  EXPECT_GT(refused, trials * 3 / 4);
}

}  // namespace
}  // namespace rectifier::model
