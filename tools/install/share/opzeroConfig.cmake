get_filename_component(_opzero_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET opzero::opzero)
  add_library(opzero::opzero SHARED IMPORTED)
  set_target_properties(opzero::opzero PROPERTIES
    IMPORTED_LOCATION "${_opzero_prefix}/lib64/libopzero.so"
    IMPORTED_SONAME libopzero.so
    INTERFACE_INCLUDE_DIRECTORIES "${_opzero_prefix}/include")
endif()
unset(_opzero_prefix)
