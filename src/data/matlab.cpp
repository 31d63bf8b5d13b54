#include "data/matlab.h"

#include <zlib.h>

#include <bit>
#include <vector>

#include "base/shape.h"

namespace rectifier::data {
namespace {

enum Type : uint8_t { float32 = 7, float64 = 9, matrix = 14, compressed = 15 };

[[noreturn]] void throw_foreign() { throw Unreadable("does not list ILSVRC's classes"); }

struct Element {
  uint64_t type;
  Bytes data;
};

/// Takes the first element off `rest`. One of up to four bytes shares eight with its tag.
Element take(Bytes& rest) {
  const uint64_t small_size = number_at(rest, 2, 2);
  const Element element{number_at(rest, 0, 2), small_size > 0
                                                   ? slice(rest, 4, small_size)
                                                   : slice(rest, 8, number_at(rest, 4, 4))};
  const size_t alignment = element.type == compressed ? 1 : 8;
  const size_t length = 8 + (small_size > 0 ? 0 : round_up(element.data.size(), alignment));
  rest = rest.subspan(std::min(length, rest.size()));
  return element;
}

/// Takes off a matrix's flags, dimensions and name, and returns the name.
std::string_view take_heading(Bytes& rest) {
  take(rest);
  take(rest);
  return as_text(take(rest).data);
}

Element value_of(Bytes field) {
  take_heading(field);
  return take(field);
}

/// MATLAB stores a number in the smallest type that holds it.
int64_t whole_number(const Element& value) {
  const uint64_t bits =
      number_at(value.data, 0, static_cast<int>(std::min<size_t>(value.data.size(), 8)));
  auto number = static_cast<double>(bits);
  if (value.type == float64) number = std::bit_cast<double>(bits);
  if (value.type == float32) number = std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (number >= 1 && number < 1e9) return static_cast<int64_t>(number);
  throw_foreign();
}

/// ASCII, in units of any width.
std::string text_of(const Element& value) {
  std::string text(as_text(value.data));
  std::erase(text, '\0');
  return text;
}

std::vector<uint8_t> inflated(Bytes packed) {
  // The largest devkit's comes to a few megabytes.
  for (uLongf size = 1 << 20; size <= 1 << 28; size *= 4) {
    std::vector<uint8_t> bytes(size);
    uLongf used = size;
    const int status = uncompress(bytes.data(), &used, packed.data(), packed.size());
    if (status == Z_OK) return {bytes.data(), bytes.data() + used};
    if (status != Z_BUF_ERROR) break;
  }
  throw Unreadable("is damaged or cut short");
}

/// `rest` holds the length of a field's name, the names, and then each synset's fields in turn.
std::map<int64_t, std::string> read_structs(Bytes rest) {
  const uint64_t length = number_at(take(rest).data, 0, 4);
  const std::string_view names = as_text(take(rest).data);
  if (length == 0 || names.empty()) throw_foreign();
  std::map<int64_t, std::string> synsets;
  while (!rest.empty()) {
    int64_t number = 0;
    std::string wnid;
    for (size_t at = 0; at < names.size(); at += length) {
      std::string_view name = names.substr(at, length);
      name = name.substr(0, name.find('\0'));
      const Bytes field = take(rest).data;
      if (name == "WNID") wnid = text_of(value_of(field));
      if (name.starts_with("ILSVRC") && name.ends_with("_ID"))
        number = whole_number(value_of(field));
    }
    if (number == 0 || wnid.empty()) throw_foreign();
    synsets[number] = wnid;
  }
  return synsets;
}

}  // namespace

std::map<int64_t, std::string> read_synsets(Bytes meta) {
  if (as_text(slice(meta, 126, 2)) != "IM") throw_foreign();
  for (Bytes rest = meta.subspan(128); !rest.empty();) {
    Element variable = take(rest);
    std::vector<uint8_t> unpacked;
    if (variable.type == compressed) {
      unpacked = inflated(variable.data);
      Bytes inner = unpacked;
      variable = take(inner);
    }
    if (variable.type == matrix && take_heading(variable.data) == "synsets") {
      return read_structs(variable.data);
    }
  }
  throw_foreign();
}

}  // namespace rectifier::data
