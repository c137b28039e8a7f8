# embed(FILE) writes FILE.inc, which lists the file's bytes for an array's initializer.
function(embed file)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
  file(CONFIGURE OUTPUT ${file}.inc CONTENT "${bytes}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endfunction()

embed(digits.onnx)
embed(request.json)

octavo_library(octavo_server_embedded octavo_server_core octavo_graph_onnx)
target_include_directories(octavo_server_embedded PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
