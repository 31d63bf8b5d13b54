include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
find_package(nlohmann_json REQUIRED)

rectifier_library(train PUBLIC rectifier_evaluate PRIVATE nlohmann_json::nlohmann_json)
rectifier_embed(rectifier_train train::recipe_files ${PROJECT_SOURCE_DIR}/recipes/*.toml)
# Its loops are written for the compiler to vectorise.
set_source_files_properties(regression.cpp PROPERTIES COMPILE_OPTIONS -O3)
