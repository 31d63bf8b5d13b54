rectifier_tests(cpu rectifier_cpu rectifier_simd rectifier_plan)

if(NOT RECTIFIER_SANITIZE)
  add_executable(winograd_error EXCLUDE_FROM_ALL benchmark/winograd_error.cpp)
  target_include_directories(winograd_error PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(winograd_error PRIVATE rectifier_cpu rectifier_simd rectifier_plan rectifier_data)
endif()
