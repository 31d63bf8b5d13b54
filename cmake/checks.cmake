# Builds for `make fuzz` and `make races`, each in a folder of its own.

set(RECTIFIER_CHECK "" CACHE STRING "fuzz or races")

if(RECTIFIER_CHECK STREQUAL "fuzz")
  # Of search, only the index's reader is wanted: the rest would bring the back ends.
  add_executable(fuzz_readers tests/fuzz/readers.cpp src/search/index_file.cpp src/search/folder.cpp)
  target_link_libraries(fuzz_readers PRIVATE rectifier_exchange rectifier_data)
  foreach(target fuzz_readers rectifier_base rectifier_model rectifier_data rectifier_exchange)
    target_compile_options(${target} PRIVATE -O1 -g1 -D_GLIBCXX_ASSERTIONS
      -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  endforeach()
  # What reads no file's bytes is only linked, and compiles several times faster so.
  file(GLOB unwatched src/data/*.cpp src/exchange/*.cpp)
  list(FILTER unwatched INCLUDE REGEX
    "/(codec_(jpeg|png)|composing|eigenvectors|export|findings|framing|http|hub.*|loader|order|resample|sharing|split|statistics|store_merging|thumbnail|training_data|whitening)\\.cpp$")
  set_property(SOURCE ${unwatched} TARGET_DIRECTORY rectifier_data rectifier_exchange
    APPEND PROPERTY COMPILE_OPTIONS -O0 -g0 -fno-sanitize=all)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer,address,undefined)
elseif(RECTIFIER_CHECK STREQUAL "races")
  # What runs on the pool's threads or beside them, up to the operation that reads the loader's
  # pixels. The other objects are the usual build's, which ccache has.
  file(GLOB watched src/base/*.cpp src/data/*.cpp src/train/*.cpp src/backend/cpu/augment.cpp)
  list(FILTER watched INCLUDE REGEX
    "/(thread_pool|archives|cache|composing|decode|framing|loader|resample|statistics|storage|store|training_data|tree|unpack|budget|checkpoints|regression|trainer|augment)\\.cpp$")
  set_property(SOURCE ${watched} TARGET_DIRECTORY rectifier_base rectifier_data rectifier_train
    rectifier_cpu APPEND PROPERTY COMPILE_OPTIONS -O1 -g1 -fsanitize=thread)
  target_link_options(rectifier PRIVATE -fsanitize=thread)
elseif(RECTIFIER_TESTS AND TARGET rectifier)
  # So that a change which breaks the harness shows in every build of the tests.
  add_library(fuzz_harness OBJECT tests/fuzz/readers.cpp)
  target_link_libraries(fuzz_harness PRIVATE rectifier_base)
  target_compile_options(fuzz_harness PRIVATE -O0)
endif()
