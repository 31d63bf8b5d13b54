rectifier_tests(report rectifier_report)

add_executable(report_pages pages/main.cpp)
target_include_directories(report_pages PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(report_pages PRIVATE -O0)
target_link_libraries(report_pages PRIVATE rectifier_report)
