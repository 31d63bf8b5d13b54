# find_package(rectifier) gives the target rectifier::rectifier.

include("${CMAKE_CURRENT_LIST_DIR}/rectifier-targets.cmake")

# A process has one C++ runtime, and the system's may be older than the library needs.
get_filename_component(_rectifier_runtime
  "${CMAKE_CURRENT_LIST_DIR}/../../rectifier/libstdc++.so.6" ABSOLUTE)
set_property(TARGET rectifier::rectifier PROPERTY INTERFACE_LINK_LIBRARIES "${_rectifier_runtime}")
unset(_rectifier_runtime)
