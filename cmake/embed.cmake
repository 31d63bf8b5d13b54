include_guard()

# rectifier_embed(target function pattern): builds the text files that match `pattern` into
# `target`, and defines `std::span<const model::EmbeddedFile> rectifier::<function>()`, which lists
# them in order of name. The caller declares that function.
function(rectifier_embed target function pattern)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  list(TRANSFORM files REPLACE "\\.[^./]*$" "" OUTPUT_VARIABLE stems)
  list(SORT stems)
  cmake_path(GET pattern EXTENSION LAST_ONLY extension)

  set(entries "")
  foreach(stem IN LISTS stems)
    cmake_path(GET stem FILENAME name)
    file(READ ${stem}${extension} text)
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()

  string(REGEX MATCH "^(.*)::(.*)$" _ rectifier::${function})
  set(scope ${CMAKE_MATCH_1})
  set(leaf ${CMAKE_MATCH_2})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${leaf}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "model/embedded.h"

namespace @scope@ {
std::span<const model::EmbeddedFile> @leaf@() {
  static constexpr model::EmbeddedFile files[] = {
@entries@  };
  return files;
}
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
