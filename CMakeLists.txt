cmake_minimum_required(VERSION 3.28)
project(rectifier VERSION 0.2.0 LANGUAGES CXX)

option(RECTIFIER_TESTS "Build the tests" ON)
option(RECTIFIER_SANITIZE "Build only the engine, under ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/targets.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# A folder uses only the folders before it.
set(folders base model backend cluster plan)
if(NOT RECTIFIER_SANITIZE)
  list(APPEND folders data evaluate exchange train search report reproduce api cli)
endif()

if(RECTIFIER_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

foreach(folder IN LISTS folders)
  add_subdirectory(src/${folder})
  if(RECTIFIER_TESTS AND EXISTS ${PROJECT_SOURCE_DIR}/tests/${folder}/CMakeLists.txt)
    add_subdirectory(tests/${folder})
  endif()
endforeach()
if(RECTIFIER_SANITIZE)
  # These keep vectors out of registers, which triples the time to compile. ASan still checks each
  # load and store.
  target_compile_options(rectifier_simd PRIVATE -g0 -fno-sanitize-address-use-after-scope
    -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr)
endif()
if(RECTIFIER_TESTS AND NOT RECTIFIER_SANITIZE)
  add_subdirectory(tests/parity)
endif()
if(TARGET rectifier)
  add_subdirectory(python)
  include(cmake/install.cmake)
endif()
include(cmake/checks.cmake)
