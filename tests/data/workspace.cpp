#include "data/workspace.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <cstdio>
// jpeglib.h needs FILE.
#include <jpeglib.h>

#include <cstdlib>
#include <fstream>

#include "base/files.h"
#include "base/random.h"
#include "data/file_names.h"
#include "data/resample.h"

namespace rectifier::data {

std::string contents_of(const fs::path& path) { return std::string(MappedFile(path).text()); }

Image noise(uint64_t seed, Size size) {
  Image image{size, std::vector<uint8_t>(size.bytes())};
  RandomStream random(seed, Purpose::synthetic, 0);
  for (uint8_t& value : image.pixels) value = random.below(256);
  return image;
}

std::string png(uint64_t seed, Size size) { return encode_png(noise(seed, size)); }

std::string jpeg(const Image& image) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{};
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  std::string file(image.pixels.size() / 2 + 4096, 0);
  auto* start = reinterpret_cast<uint8_t*>(file.data());
  unsigned long size = file.size();
  jpeg_mem_dest(&codec, &start, &size);
  codec.image_width = image.size.width;
  codec.image_height = image.size.height;
  codec.input_components = 3;
  codec.in_color_space = JCS_RGB;
  jpeg_set_defaults(&codec);
  jpeg_start_compress(&codec, TRUE);
  for (size_t y = 0; y < codec.image_height; ++y) {
    auto* row = const_cast<uint8_t*>(&image.pixels[y * image.size.width * 3]);
    jpeg_write_scanlines(&codec, &row, 1);
  }
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  return {start, start + size};
}

std::string archive(const std::string& name, const Files& files) {
  ::archive* writer = archive_write_new();
  if (archive_stem(name)) {
    archive_write_set_format_filter_by_ext(writer, name.c_str());
  } else {
    archive_write_set_format_raw(writer);
    archive_write_add_filter_gzip(writer);
  }
  std::string bytes;
  archive_write_set_bytes_in_last_block(writer, 1);
  const auto append = [](::archive*, void* text, const void* piece, size_t size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(piece), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_open(writer, &bytes, nullptr, append, nullptr);
  for (const auto& [path, contents] : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, path.c_str());
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, std::ssize(contents));
    archive_write_header(writer, entry);
    archive_write_data(writer, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes;
}

int largest_difference(const Image& a, const Image& b) {
  if (a.size != b.size) return 256;
  int largest = 0;
  for (size_t i = 0; i < a.size.bytes(); ++i) {
    largest = std::max(largest, std::abs(a.pixels.at(i) - b.pixels.at(i)));
  }
  return largest;
}

double mean_difference(const Image& a, const Image& b) {
  if (a.size != b.size) return 256;
  double sum = 0;
  for (size_t i = 0; i < a.size.bytes(); ++i) sum += std::abs(a.pixels.at(i) - b.pixels.at(i));
  return sum / static_cast<double>(a.size.bytes());
}

Names listing(const Dataset& dataset) {
  Names lines;
  for (const Item& item : dataset.items) {
    lines.push_back(
        fmt::format("{} {} {}", item.name, dataset.classes.at(item.label), name_of(item.split)));
  }
  return lines;
}

Image shown(const Sample& sample, Size input) { return resample(sample, input); }

Names transcript(Loader loader, Size input) {
  Names lines;
  while (const Batch* batch = loader.next()) {
    for (const Sample& sample : batch->samples) {
      const std::vector<uint8_t> pixels = shown(sample, input).pixels;
      lines.push_back(fmt::format("{} {} {} {} {} {} ", sample.label, sample.draw, sample.flip,
                                  sample.colour[0], sample.mean_left, sample.mean_top) +
                      std::string(pixels.begin(), pixels.end()));
    }
  }
  return lines;
}

Workspace::Workspace() {
  fs::create_directory(root);
  setenv("RECTIFIER_CACHE", cache.c_str(), 1);
  unsetenv("RECTIFIER_CACHE_GB");
}

Workspace::~Workspace() { unsetenv("RECTIFIER_CACHE_GB"); }

fs::path Workspace::write(const std::string& name, const std::string& contents) const {
  const fs::path path = root / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

void Workspace::write(const Files& files) const {
  for (const auto& [name, contents] : files) write(name, contents);
}

void Workspace::pictures(const Names& names) {
  for (const std::string& name : names) write(name, png(next_seed_++));
}

void Workspace::fill(const std::string& folder, int count, Size size) {
  for (int i = 0; i < count; ++i, ++next_seed_) {
    write(fmt::format("{}/{}.png", folder, next_seed_), png(next_seed_, size));
  }
}

std::string Workspace::refusal_of(const std::string& name) {
  return refusal([&] { prepare(name); });
}

TrainingData Workspace::prepare(const std::string& name) { return {find(name), options, pool}; }

bool Workspace::reads_again() {
  bool read = false;
  const TrainingData data(find(), options, pool, [&](int64_t, int64_t) { read = true; });
  return read;
}

}  // namespace rectifier::data
