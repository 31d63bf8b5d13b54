include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
find_package(tomlplusplus REQUIRED)
find_package(nlohmann_json REQUIRED)

rectifier_library(model
  PUBLIC rectifier_base
  PRIVATE tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json)
rectifier_embed(rectifier_model model::preset_files ${PROJECT_SOURCE_DIR}/models/*.toml)
