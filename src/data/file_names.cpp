#include "data/file_names.h"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace rectifier::data {
namespace {

bool is_lower_case_letter(char letter) { return letter >= 'a' && letter <= 'z'; }

/// The runs of ASCII letters, in lower case.
std::vector<std::string> words_of(std::string_view name) {
  const std::string lower = lower_case(name);
  std::vector<std::string> words;
  for (auto end = lower.begin();;) {
    const auto start = std::find_if(end, lower.end(), is_lower_case_letter);
    if (start == lower.end()) return words;
    end = std::find_if_not(start, lower.end(), is_lower_case_letter);
    words.emplace_back(start, end);
  }
}

/// The length of the well-formed character at the start of `text`, or 0.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr std::array<uint32_t, 3> smallest{0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code < smallest[length - 2] || code > 0x10FFFF || surrogate ? 0 : length;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.find('/', dot) == std::string_view::npos ? path.substr(0, dot) : path;
}

std::string extension_of(std::string_view path) {
  return lower_case(path.substr(std::min(without_extension(path).size() + 1, path.size())));
}

bool has_image_extension(std::string_view path) {
  return is_one_of(extension_of(path),
                   {"jpg", "jpeg", "png", "webp", "bmp", "gif",  "tif",  "tiff", "pnm", "ppm",
                    "pgm", "pbm",  "jpe", "jfif", "hif", "heic", "heif", "avif", "jp2", "jxl",
                    "psd", "svg",  "dcm", "tga",  "exr", "cr2",  "cr3",  "nef",  "arw", "dng"});
}

std::optional<std::string_view> archive_stem(std::string_view path) {
  const std::string extension = extension_of(path);
  const std::string_view stem = without_extension(path);
  if (is_one_of(extension, {"zip", "tar", "tgz", "tbz2", "txz"})) return stem;
  if (is_one_of(extension, {"gz", "bz2", "xz", "zst"}) && extension_of(stem) == "tar") {
    return without_extension(stem);
  }
  return std::nullopt;
}

bool is_clutter(std::string_view name, bool folder) {
  if (name.starts_with('.')) return true;
  if (folder) {
    return is_one_of(name, {"__MACOSX", "__pycache__", "lost+found", "@eaDir", "$RECYCLE.BIN",
                            "System Volume Information"});
  }
  if (has_image_extension(name)) return false;
  const std::string lower = lower_case(name);
  return is_one_of(lower, {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}) ||
         lower.ends_with(":zone.identifier") ||
         is_one_of(lower.substr(0, lower.find('.')), {"readme", "license", "licence"});
}

std::optional<Split> split_named(std::string_view name) {
  const std::string lower = lower_case(name);
  if (is_one_of(lower, {"train", "training"})) return Split::train;
  if (is_one_of(lower, {"val", "valid", "validation"})) return Split::validation;
  if (is_one_of(lower, {"test", "testing"})) return Split::test;
  return std::nullopt;
}

std::optional<Split> split_mentioned(std::string_view name) {
  for (const std::string& word : words_of(name)) {
    if (const auto split = split_named(word)) return split;
  }
  return std::nullopt;
}

bool is_generic_folder(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && std::ranges::all_of(words, [](const std::string& word) {
    return split_named(word) ||
           is_one_of(word, {"image", "images", "img", "imgs", "photos", "data", "set", "part"});
  });
}

std::string_view name_of(Split split) {
  constexpr std::array<std::string_view, 4> names{"train", "validation", "test", "unused"};
  return names[static_cast<size_t>(split)];
}

std::string valid_utf8(std::string_view text) {
  const auto is_ascii = [](char letter) { return static_cast<uint8_t>(letter) < 0x80; };
  std::string valid(text.begin(), std::ranges::find_if_not(text, is_ascii));
  text.remove_prefix(valid.size());
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) valid += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    valid += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return valid;
}

std::string counted(size_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

}  // namespace rectifier::data
