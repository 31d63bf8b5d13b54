enable_language(C)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(nlohmann_json REQUIRED)
find_package(protobuf CONFIG REQUIRED)

# Protobuf's small C runtime, upb, is linked statically and reads tensors in place. Its C++ runtime
# would load 50 more libraries at the start of every command.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/onnx.upb.h ${generated}/onnx.upb_minitable.c
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} onnx.proto
          --plugin=protoc-gen-upb=$<TARGET_FILE:protobuf::protoc-gen-upb>
          --plugin=protoc-gen-upb_minitable=$<TARGET_FILE:protobuf::protoc-gen-upb_minitable>
          --upb_out=${generated} --upb_minitable_out=${generated}
  DEPENDS onnx.proto)
add_library(onnx_tables STATIC ${generated}/onnx.upb_minitable.c ${generated}/onnx.upb.h)
target_include_directories(onnx_tables SYSTEM PUBLIC ${generated})
target_link_libraries(onnx_tables PUBLIC protobuf::libupb)

# libcurl is not linked: http.cpp loads it for the first download.
rectifier_library(exchange
  PUBLIC rectifier_model
  PRIVATE rectifier_data onnx_tables OpenSSL::Crypto nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(rectifier_exchange SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
