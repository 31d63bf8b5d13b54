#pragma once

#include <string>
#include <string_view>
#include <vector>

// What a reader sees of a report.
namespace rectifier::test {

/// The words outside tags, with one blank between them.
inline std::string text_of(std::string_view html) {
  std::string text;
  bool in_tag = false;
  for (const char letter : html) {
    if (letter == '<' || letter == '>') in_tag = letter == '<';
    if (!in_tag && letter != '>' && letter != '\n' && letter != ' ') {
      text += letter;
    } else if (!text.ends_with(' ')) {
      text += ' ';
    }
  }
  return text;
}

/// What lies between each `start` and the next `end`.
inline std::vector<std::string> all_between(const std::string& html, const std::string& start,
                                            const std::string& end) {
  std::vector<std::string> found;
  for (size_t at = html.find(start); at != std::string::npos; at = html.find(start, at)) {
    at += start.size();
    found.push_back(html.substr(at, html.find(end, at) - at));
  }
  return found;
}

inline std::vector<std::string> sections_of(const std::string& html) {
  return all_between(html, "<section id=\"", "\"");
}

inline std::string section_html(const std::string& html, const std::string& id) {
  return all_between(html, "<section id=\"" + id + "\">", "</section>").at(0);
}

inline std::string section_text(const std::string& html, const std::string& id) {
  return text_of(section_html(html, id));
}

}  // namespace rectifier::test
