# At install time: copies the libraries that `program` and `curl` load into lib/rectifier. Those in
# the system's folders stay out, as do NVIDIA's and MPI's, which only the modules load.

cmake_policy(VERSION 3.28...4.4)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${program}" LIBRARIES "${curl}"
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\\.so"
     POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")
foreach(library IN LISTS libraries curl)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH "${library}" file)
  file(INSTALL DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/rectifier" TYPE FILE RENAME "${name}"
       MESSAGE_NEVER FILES "${file}")
endforeach()
