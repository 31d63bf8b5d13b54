find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
rectifier_tests(data rectifier_data JPEG::JPEG LibArchive::LibArchive)

add_executable(data_benchmark EXCLUDE_FROM_ALL benchmark/data_benchmark.cpp)
target_link_libraries(data_benchmark PRIVATE rectifier_data)
