# find_package(Plait) defines the target Plait::plait. Paths are relative to this file, so the
# package can be moved.

if(NOT TARGET Plait::plait)
  get_filename_component(_plait_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(Plait::plait SHARED IMPORTED)
  set_target_properties(Plait::plait PROPERTIES
    IMPORTED_LOCATION "${_plait_prefix}/lib/libplait.so.1"
    IMPORTED_SONAME libplait.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_plait_prefix}/include"
    # A linker with a sysroot does not follow the library's own path to its dependencies.
    INTERFACE_LINK_OPTIONS "LINKER:-rpath-link,${_plait_prefix}/lib/plait")
  unset(_plait_prefix)
endif()
