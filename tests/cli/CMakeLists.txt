find_package(nlohmann_json REQUIRED)

rectifier_tests(cli nlohmann_json::nlohmann_json)
add_dependencies(cli_tests rectifier)
target_compile_definitions(cli_tests PRIVATE RECTIFIER_PROGRAM="$<TARGET_FILE:rectifier>")
