#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "data/dataset.h"

// What names tell. Paths here have '/' between their parts.
namespace rectifier::data {

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

std::string lower_case(std::string_view text);

std::string_view file_name(std::string_view path);
/// With its last '/', or empty.
std::string_view folder_of(std::string_view path);
/// In lower case and without the dot.
std::string extension_of(std::string_view path);
std::string_view without_extension(std::string_view path);

/// The file is meant as a picture, whether or not its format can be read.
bool has_image_extension(std::string_view path);
/// The path without an archive's extension, if it has one.
std::optional<std::string_view> archive_stem(std::string_view path);
/// A file or folder that systems and tools leave behind, or a README.
bool is_clutter(std::string_view name, bool folder);

/// A name such as "train_images" or "img2", which says nothing of what the images show.
bool is_generic_folder(std::string_view name);

/// The split that a name such as "Valid" stands for.
std::optional<Split> split_named(std::string_view name);
/// The same for one word of a name such as "seg_train".
std::optional<Split> split_mentioned(std::string_view name);
std::string_view name_of(Split split);

/// The text with each byte that is not part of valid UTF-8 spelt as \xNN.
std::string valid_utf8(std::string_view text);

/// "1 image", "2 images".
std::string counted(size_t count, std::string_view noun);

}  // namespace rectifier::data
