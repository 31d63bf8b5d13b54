#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "report/report.h"

namespace rectifier::report {

/// Queries with their matches, as many as keep the file under 10 MB.
class SearchPage {
 public:
  /// False if the query does not fit, and was left out.
  bool add(const Query& query);

  /// The texts are plain. The page says so if it holds fewer than `queries`.
  std::string render(std::string_view title, std::string_view summary, int64_t queries) const;

 private:
  std::string cards_;
  int64_t shown_ = 0;
};

}  // namespace rectifier::report
