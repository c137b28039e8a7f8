find_package(nlohmann_json CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_program(CARGO cargo REQUIRED)

set(cargo_cache ${CMAKE_CURRENT_BINARY_DIR}/cargo)
if(DEFINED ENV{CARGO_TARGET_DIR})
  set(cargo_cache $ENV{CARGO_TARGET_DIR})
endif()
set(tokenizer ${CMAKE_CURRENT_BINARY_DIR}/liboctavo_tokenizer.a)
set(crate ${CMAKE_CURRENT_SOURCE_DIR}/tokenizer_ffi)
add_custom_command(
  OUTPUT ${tokenizer}
  COMMAND ${CMAKE_COMMAND} -DCARGO=${CARGO} -DCACHE=${cargo_cache} -DOUTPUT=${tokenizer}
    -P ${crate}/build.cmake
  DEPENDS ${crate}/build.cmake ${crate}/Cargo.toml ${crate}/Cargo.lock ${crate}/src/lib.rs
  COMMENT "Building the tokenizer with cargo"
  VERBATIM)
add_custom_target(octavo_tokenizer_build DEPENDS ${tokenizer})
add_library(octavo_tokenizer STATIC IMPORTED GLOBAL)
# Ninja knows a link's inputs by their file names, and so compiles the C++ while cargo runs.
if(NOT CMAKE_GENERATOR MATCHES Ninja)
  add_dependencies(octavo_tokenizer octavo_tokenizer_build)
endif()
set_target_properties(octavo_tokenizer PROPERTIES IMPORTED_LOCATION ${tokenizer})
target_link_libraries(octavo_tokenizer INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(octavo_tokenizer INTERFACE LINKER:--gc-sections)

octavo_library(octavo_server_text octavo_server_core octavo_protos)
octavo_use_precompiled(octavo_server_text protobuf)
target_link_libraries(octavo_server_text PRIVATE
  octavo_tokenizer nlohmann_json::nlohmann_json simdjson::simdjson)
