# The GPU's portable kernels, compiled as plain C++ so that every machine can run them.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(cuda_kernels_on_host OBJECT ${kernels})
target_compile_options(cuda_kernels_on_host PRIVATE -O1)
target_link_libraries(cuda_kernels_on_host PUBLIC rectifier_cuda_host)

# The Hopper convolutions' epilogues, with hopper/ in place of the driver and the instructions.
add_library(hopper_on_host OBJECT hopper/host_convolution.cpp
                                  ${PROJECT_SOURCE_DIR}/src/backend/cuda/hopper/convolution.cpp)
target_include_directories(hopper_on_host BEFORE PRIVATE hopper ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(hopper_on_host PRIVATE -O0 -Wno-unknown-pragmas)
target_link_libraries(hopper_on_host PUBLIC rectifier_cuda_host)

rectifier_tests(cuda cuda_kernels_on_host hopper_on_host rectifier_plan rectifier_backend)

add_library(mock_driver MODULE driver/mock_driver.cpp)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock_driver)
