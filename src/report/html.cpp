#include "report/html.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/style.h"

namespace rectifier::report {
namespace {

// Names come thousands to a page, whose size must not depend on them.
constexpr size_t longest_name = 200;

/// Keeps both ends, since paths differ at their end and class names at their start.
std::string shortened(std::string_view text) {
  if (text.size() <= longest_name) return std::string(text);
  const auto letter_start = [&](size_t at) {
    while (at < text.size() && (text[at] & 0xC0) == 0x80) ++at;
    return at;
  };
  const size_t head = std::min(letter_start(longest_name / 2), longest_name / 2 + 3);
  return fmt::format("{}…{}", text.substr(0, head),
                     text.substr(letter_start(text.size() - longest_name / 2)));
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::string class_attribute(std::string_view style) {
  return style.empty() ? "" : fmt::format(R"( class="{}")", style);
}

}  // namespace

std::string escape(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      result += letter;
    } else {
      result += fmt::format("&#{};", int{letter});
    }
  }
  return result;
}

std::string name(std::string_view text) {
  return fmt::format(R"(<bdi class="name" title="{0}">{0}</bdi>)", escape(shortened(text)));
}

std::string file_name(std::string_view text) {
  return fmt::format(R"(<div class="name" dir="rtl" title="{0}"><bdi dir="ltr">{0}</bdi></div>)",
                     escape(shortened(text)));
}

std::string inline_name(std::string_view text) {
  return fmt::format("<bdi>{}</bdi>", escape(shortened(text)));
}

std::string percent(std::optional<double> fraction, int decimals) {
  return fraction ? fmt::format("{:.{}f}%", 100 * *fraction, decimals) : "–";
}

std::string grouped(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string images(int64_t count) { return grouped(count) + (count == 1 ? " image" : " images"); }

std::string duration(double seconds) {
  constexpr double hour = 3600;
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.1f} min", seconds / 60);
  return seconds < 100 * hour ? fmt::format("{:.1f} h", seconds / hour)
                              : fmt::format("{:.0f} days", seconds / (24 * hour));
}

std::string embed(const Picture& picture) {
  const std::string label = escape(shortened(picture.name));
  if (picture.file.empty()) {
    return fmt::format(R"(<div class="missing" title="{}">cannot be read</div>)", label);
  }
  // PNG is for the smallest pictures, whose pixels are drawn as squares.
  return fmt::format(R"(<img class="{0}" src="data:image/{0};base64,{1}" alt="{2}" title="{2}">)",
                     picture.file.starts_with("\x89PNG") ? "png" : "jpeg", base64(picture.file),
                     label);
}

std::string tile(std::string_view label, std::string_view value, std::string_view remark) {
  return fmt::format("<div><dt>{}</dt><dd>{}</dd><dd>{}</dd></div>\n", label, value, remark);
}

std::string tiles(std::string_view content) {
  return content.empty() ? "" : fmt::format("<dl class=\"tiles\">\n{}</dl>\n", content);
}

std::string card(std::string_view caption, std::string_view content) {
  return fmt::format("<figure class=\"card\"><figcaption>{}</figcaption>\n{}</figure>\n", caption,
                     content);
}

std::string columns(std::string_view cards) {
  return fmt::format("<div class=\"columns\">\n{}</div>\n", cards);
}

std::string folded(std::string_view caption, std::string_view content) {
  return fmt::format("<details class=\"card\"><summary>{}</summary>\n{}</details>\n", caption,
                     content);
}

std::string row(const std::vector<std::string>& cells, std::string_view style) {
  std::string html = fmt::format("<tr{}>", class_attribute(style));
  for (const std::string& cell : cells) html += "<td>" + cell;
  return html + '\n';
}

std::string table(const std::vector<std::string>& headings, std::string_view rows,
                  std::string_view style) {
  std::string head;
  for (const std::string& heading : headings) head += "<th>" + heading;
  return fmt::format("<div class=\"scroll\"><table{}>\n<thead><tr>{}<tbody>\n{}</table></div>\n",
                     class_attribute(style), head, rows);
}

std::string page(std::string_view title_text, std::string_view body) {
  return fmt::format(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}</body>
</html>
)html",
                     escape(title_text), style_sheet, body);
}

}  // namespace rectifier::report
