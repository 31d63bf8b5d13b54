#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/report.h"

// The pieces that pages are made of. Arguments are HTML unless they are called `text`.
namespace rectifier::report {

/// Text that stays text in an element or a quoted attribute.
std::string escape(std::string_view text);
/// A user's name for a class, a file or a layer, on one line that ends in "…" where room runs out.
std::string name(std::string_view text);
/// A path, which loses its start instead.
std::string file_name(std::string_view text);
/// A name within a sentence, where it wraps.
std::string inline_name(std::string_view text);

/// "12.5%"; a dash for none.
std::string percent(std::optional<double> fraction, int decimals = 1);
/// "1,281,167"
std::string grouped(int64_t number);
/// "1 image", "1,000 images"
std::string images(int64_t count);
/// "42.0 s", "3.1 min", "2.1 h", "12 days"
std::string duration(double seconds);

/// The picture itself, within the page.
std::string embed(const Picture& picture);

/// A figure to be read at a glance. Wrap several in tiles().
std::string tile(std::string_view label, std::string_view value, std::string_view remark = {});
std::string tiles(std::string_view content);
std::string card(std::string_view caption, std::string_view content);
/// Cards side by side where there is room.
std::string columns(std::string_view cards);
/// Closed until the reader opens it.
std::string folded(std::string_view caption, std::string_view content);

std::string row(const std::vector<std::string>& cells, std::string_view style = {});
/// It scrolls sideways if it must.
std::string table(const std::vector<std::string>& headings, std::string_view rows,
                  std::string_view style = {});

/// A whole page around `body`. It runs no script and loads nothing.
std::string page(std::string_view title_text, std::string_view body);

}  // namespace rectifier::report
