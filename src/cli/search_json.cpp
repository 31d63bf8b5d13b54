#include "cli/search_json.h"

#include "cli/json_parts.h"

namespace rectifier::cli {

std::string json_line(const IndexResult& result) {
  return line({{"index", result.index.string()},
               {"images", result.images},
               {"added", result.added},
               {"changed", result.changed},
               {"removed", result.removed},
               {"embedded", result.embedded},
               {"features", result.features},
               {"bits", result.bits},
               {"trained", result.trained},
               {"shortlist", result.shortlist},
               {"recall", result.recall},
               {"skipped", json_of(result.skipped)}});
}

std::string json_line(const Matches& result) {
  const auto match_json = [](const Match& match) {
    return Json{{"path", match.path}, {"distance", match.distance}};
  };
  return line({{"path", result.path}, {"matches", array_of(result.matches, match_json)}});
}

}  // namespace rectifier::cli
