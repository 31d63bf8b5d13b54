find_library(xxhash_library xxhash REQUIRED)

rectifier_library(api PRIVATE rectifier_backend rectifier_train rectifier_report ${xxhash_library}
  rectifier_exchange rectifier_search rectifier_reproduce)
set_source_files_properties(names.cpp PROPERTIES
  COMPILE_DEFINITIONS RECTIFIER_VERSION="${PROJECT_VERSION}")
