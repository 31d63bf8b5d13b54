find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The commands are a library, because Python runs them too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(rectifier_cli STATIC ${sources})
target_link_libraries(rectifier_cli
  PUBLIC rectifier_api PRIVATE fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
add_executable(rectifier main.cpp)
target_link_libraries(rectifier PRIVATE rectifier_cli)
# Parsing takes microseconds either way, and compiling takes a third of the time.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0)
