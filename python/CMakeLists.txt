# The headers are the build environment's, whichever Python is active.
set(Python_FIND_VIRTUALENV STANDARD)
find_package(Python 3.11 QUIET COMPONENTS Development.SABIModule)
if(NOT Python_FOUND)
  message(STATUS "No Python headers were found, so the Python module is not built")
  return()
endif()

Python_add_library(_rectifier MODULE USE_SABI 3.11 native/job.cpp native/module.cpp)
set_target_properties(_rectifier PROPERTIES SUFFIX .abi3.so)
target_link_libraries(_rectifier PRIVATE rectifier_cli)
target_link_options(_rectifier PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
install(TARGETS _rectifier DESTINATION lib COMPONENT python EXCLUDE_FROM_ALL)
