find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(rectifier ${sources})
target_link_libraries(rectifier PRIVATE rectifier_api fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
# Parsing takes microseconds either way, and compiling takes a third of the time.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0)
