include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
find_package(nlohmann_json REQUIRED)

rectifier_library(reproduce
  PUBLIC rectifier_train rectifier_report
  PRIVATE nlohmann_json::nlohmann_json)
rectifier_embed(rectifier_reproduce reproduce::experiment_files
  ${PROJECT_SOURCE_DIR}/experiments/*.toml)
# It writes a few small files, and compiles in a third of the time.
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O0)
