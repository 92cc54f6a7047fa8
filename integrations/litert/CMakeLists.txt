file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(brink_litert MODULE ${sources})
brink_compile_by_folder(brink_litert)
set_target_properties(brink_litert PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(brink_litert PRIVATE brink_delegation)
# The process may hold another copy of brink, such as the Python package's. What nothing calls is left out.
target_link_options(brink_litert PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

if(SKBUILD)
  # Beside the Python module, whose copies of libraries it shares.
  install(TARGETS brink_litert LIBRARY DESTINATION brink COMPONENT wheel)
  set_target_properties(brink_litert PROPERTIES INSTALL_RPATH $ORIGIN)
  return()
endif()
include(GNUInstallDirs)
install(TARGETS brink_litert LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
if(BRINK_PYTHON)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libbrink_litert.so ${PROJECT_BINARY_DIR}/python/brink/libbrink_litert.so
       SYMBOLIC)
endif()
