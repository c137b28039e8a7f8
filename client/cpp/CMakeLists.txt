include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(octavo_client STATIC connection.cc models.cc operators.cc tensor.cc text.cc)
add_library(Octavo::client ALIAS octavo_client)
target_sources(octavo_client PUBLIC FILE_SET HEADERS
  BASE_DIRS include FILES include/octavo/client.h include/octavo/tensor.h include/octavo/text.h)
target_compile_features(octavo_client PUBLIC cxx_std_20)
# The project's own flags and include path do not reach those who install the library.
target_link_libraries(octavo_client
  PUBLIC octavo_protos absl::any_invocable absl::status_macros absl::statusor absl::time
  PRIVATE absl::strings absl::synchronization $<BUILD_INTERFACE:octavo_defaults>)
# The time of a call is spent in gRPC and protobuf, so more optimization only costs build time.
target_compile_options(octavo_client PRIVATE ${OCTAVO_COLD})
octavo_use_precompiled(octavo_client protobuf)
set_target_properties(octavo_client PROPERTIES EXPORT_NAME client)

# `cmake --install build --component sdk` installs what find_package(Octavo) needs.
get_target_property(generated octavo_protos BINARY_DIR)
set_target_properties(octavo_protos PROPERTIES
  EXPORT_NAME protos
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${generated}>
  INTERFACE_SYSTEM_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${generated}>)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Octavo)
write_basic_package_version_file(OctavoConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(OctavoConfig.cmake.in OctavoConfig.cmake @ONLY)

install(TARGETS octavo_client octavo_protos EXPORT OctavoTargets
  ARCHIVE COMPONENT sdk
  FILE_SET HEADERS COMPONENT sdk
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${generated}/octavo TYPE INCLUDE COMPONENT sdk FILES_MATCHING PATTERN *.h)
install(EXPORT OctavoTargets NAMESPACE Octavo:: DESTINATION ${package} COMPONENT sdk)
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/OctavoConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/OctavoConfigVersion.cmake
  DESTINATION ${package} COMPONENT sdk)
