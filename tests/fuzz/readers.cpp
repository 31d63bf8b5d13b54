// libFuzzer's entry to every reader that is our own. `python -m bench.fuzz` makes the seeds and the
// working folder, and names the reader in RECTIFIER_FUZZ. A reader may throw InputError; anything
// else is a fault.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <new>
#include <ranges>

#include "base/environment.h"
#include "base/files.h"
#include "data/archives.h"
#include "data/matlab.h"
#include "data/split_file.h"
#include "data/store.h"
#include "exchange/class_names.h"
#include "exchange/import.h"
#include "model/network.h"
#include "search/index_file.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;
using data::Bytes;
using Text = std::string_view;

/// Sizes within the stated limits can take gigabytes, which would leave no time for anything else.
constexpr size_t largest_allocation = 32 << 20;

ThreadPool& pool() {
  static ThreadPool one(1);
  return one;
}

std::string put(const fs::path& path, Text contents) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

/// An input that stands for several files has this line between them.
Text take_part(Text& rest) {
  constexpr Text mark = "\n--part--\n";
  const Text part = rest.substr(0, rest.find(mark));
  rest.remove_prefix(std::min(part.size() + mark.size(), rest.size()));
  return part;
}

/// Brings every byte before the sanitizer's eyes.
template <class Range>
void touch(const Range& values) {
  const Bytes bytes = data::bytes_of(values);
  const std::vector<uint8_t> copy(bytes.begin(), bytes.end());
  data::hash_bytes(copy);
}

void set_number(std::string& bytes, size_t at, uint64_t number) {
  std::memcpy(&bytes[at], &number, sizeof(number));
}

/// From a header and data. With the length given, the header is free to grow and shrink.
std::string safetensors_of(Text& input) {
  const Text header = take_part(input);
  std::string bytes(8, 0);
  set_number(bytes, 0, header.size());
  return bytes.append(header).append(take_part(input));
}

/// Whatever was accepted must be able to be saved and read again.
void check_stored_form(const model::Graph& graph) {
  const std::string text = model::to_toml(graph);
  if (text.size() > 1 << 20) return;
  try {
    if (model::parse_network(text, "stored").graph.parameter_count() == graph.parameter_count()) {
      return;
    }
  } catch (const InputError& error) {
    fail("{}", error.what());
  }
  fail("The stored network has other parameters.");
}

void use(const model::Model& model) {
  check_stored_form(model.graph);
  for (int index = 0; index < std::ssize(model.graph.parameters); ++index) {
    const model::Values values = model.weights(index);
    if (std::ssize(values.numbers) != model.graph.parameters[index].elements()) {
      fail("A tensor does not fill its parameter.");
    }
    touch(values.numbers);
  }
}

void import(const std::string& path) {
  Observer silent;
  use(exchange::import_model(path, silent));
}

void use(const data::Dataset& dataset) {
  for (size_t item = 0; item < std::min<size_t>(dataset.items.size(), 8); ++item) {
    touch(dataset.classes.at(dataset.items[item].label));
    try {
      touch(dataset.image(item).pixels);
    } catch (const InputError&) {
      continue;
    }
  }
}

void read_model(Text input) {
  const std::string bytes = safetensors_of(input);
  use(model::load_model(model::SafetensorsFile(std::as_bytes(std::span(bytes)), nullptr, "m")));
}

void read_weights(Text input) {
  const std::string path = put("model.safetensors", safetensors_of(input));
  fs::remove("config.json");
  if (!input.empty()) put("config.json", input);
  import(path);
}

/// With its checksums put right, as docs/search.md lays them out, so that the checks behind them
/// are reached.
std::string with_checksums(std::string index) {
  constexpr size_t parts = 7;
  constexpr size_t sizes = 88;
  constexpr size_t own = sizes + 16 * parts;
  if (index.size() < own + 8) return index;
  const Bytes bytes = data::bytes_of(index);
  for (uint64_t part = 0, at = 256; part < parts; ++part) {
    const uint64_t size = data::number_at(bytes, sizes + 8 * part, 8);
    if (at > bytes.size() || size > bytes.size() - at) break;
    set_number(index, sizes + 8 * (parts + part), data::hash_bytes(bytes.subspan(at, size)));
    at = round_up<uint64_t>(at + size, 64);
  }
  set_number(index, own, data::hash_bytes(bytes.first(own)));
  return index;
}

void read_index(Text input) {
  const search::IndexFile index(put("x.index", with_checksums(std::string(input))));
  const search::Collection collection = index.collection();
  for (int64_t row = 0; row < index.count(); ++row) {
    touch(index.entry(row).name);
    touch(std::span(collection.features[row], collection.features.width()));
  }
  touch(collection.codes.groups);
  touch(collection.encoder.weights.numbers);
  index.locate_folder();
  use(model::load_model(model::SafetensorsFile(index.model(), index.owner(), "m")));
  index.verify_features();
}

/// The cache entry that `make` leaves, with its first part changed by an input: the first two bytes
/// say how much is cut off its end, and the others flip its bits. The checksum is put right.
class Forger {
 public:
  Forger(FunctionRef<void()> make, size_t kept) {
    make();
    folder_ = fs::directory_iterator(cache_folder() / "data")->path();
    first_ = MappedFile(folder_ / "0").text().substr(0, kept);
    const std::string sizes(MappedFile(folder_ / "sizes").text());
    other_sizes_ = sizes.substr(sizes.find('\n'));
  }

  void forge(Text input) const {
    std::string part = first_;
    part.resize(part.size() - data::number_at(data::bytes_of(input), 0, 2) % (part.size() - 8));
    for (size_t i = 2; i < std::min(input.size(), part.size()); ++i) part[i] ^= input[i];
    set_number(part, 0, data::hash_bytes(data::bytes_of(part).subspan(8)));
    put(folder_ / "0", part);
    put(folder_ / "sizes", std::to_string(part.size()) + other_sizes_);
  }

 private:
  fs::path folder_;
  std::string first_;
  std::string other_sizes_;
};

void read_cache(Text input) {
  static const data::Dataset dataset = data::find_dataset("data", pool());
  const auto open = [] {
    const data::Store store(dataset, std::vector(dataset.items.size(), true), {.frame = {2, 2}},
                            true, pool(), {});
    for (size_t item = 0; item < dataset.items.size(); ++item) {
      const data::Picture picture = store.picture(item);
      if (!store.records().at(item).usable()) touch(store.reason(item));
      if (picture.pixels != nullptr) touch(std::span(picture.pixels, picture.size.bytes()));
    }
  };
  static const Forger forger(open, SIZE_MAX);
  forger.forge(input);
  open();
}

void read_archive(Text input) { use(data::find_dataset(put("x.tar", input), pool())); }

void read_records(Text input) {
  fs::remove_all("records");
  fs::create_directory("records");
  for (const char* name : {"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "data_batch_1.bin",
                           "batches.meta.txt"}) {
    if (const Text part = take_part(input); !part.empty()) put(fs::path("records") / name, part);
  }
  use(data::find_dataset("records", pool()));
}

void read_split(Text input) {
  static const data::Dataset whole = data::find_dataset("data", pool());
  data::Dataset dataset = whole;
  data::run_trained_on(dataset, put("split.csv", input));
  data::take_run_split(dataset, "split.csv");
}

/// The codecs are other people's, and are fuzzed by them. The headers that we read first are ours.
void read_image_header(Text input) { data::claimed_size(data::bytes_of(input)); }

const std::map<std::string, void (*)(Text)> readers{
    {"model", read_model},
    {"network", [](Text input) { check_stored_form(model::parse_network(input, "n").graph); }},
    {"weights", read_weights},
    {"onnx", [](Text input) { import(put("x.onnx", input)); }},
    {"classes",
     [](Text input) { exchange::read_classes(put(input.size() % 2 == 0 ? "x.csv" : "x", input)); }},
    {"index", read_index},
    {"cache", read_cache},
    {"archive", read_archive},
    {"records", read_records},
    {"list", [](Text input) { use(data::find_dataset(put("data/x.csv", input), pool())); }},
    {"split", read_split},
    {"devkit", [](Text input) { data::read_synsets(data::bytes_of(input)); }},
    {"image", read_image_header}};

}  // namespace
}  // namespace rectifier

void* operator new(size_t bytes) {
  void* start = bytes <= rectifier::largest_allocation ? std::malloc(bytes) : nullptr;
  if (start == nullptr) throw std::bad_alloc();
  return start;
}
void operator delete(void* start) noexcept { std::free(start); }
void operator delete(void* start, size_t /*bytes*/) noexcept { std::free(start); }

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const std::string name = rectifier::environment("RECTIFIER_FUZZ");
  try {
    rectifier::readers.at(name)({bytes, size});
  } catch (const rectifier::InputError&) {
    return 0;
  } catch (const std::bad_alloc&) {
    // These may ask for much within their limits: constants, compressed data, pixels.
    if (name != "onnx" && name != "archive" && name != "devkit") throw;
    return -1;
  }
  return 0;
}
