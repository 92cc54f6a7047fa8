find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "brink's Python package needs Python 3.11 or later, with Python.h. "
                      "On Debian: apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_DIR OR NOT Python_NumPy_FOUND)
  message(FATAL_ERROR "brink's Python package needs nanobind and NumPy: ${Python_EXECUTABLE} -m pip install nanobind numpy")
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(brink_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
get_target_property(nanobind_library brink_python LINK_LIBRARIES)
brink_compile_by_folder(brink_python)
target_link_libraries(brink_python PRIVATE brink_analysis brink_delegation Python::NumPy)
# Nothing but the entry point is exported, so brink's copies of libraries cannot clash with another package's.
target_link_options(brink_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/brink)
set_target_properties(brink_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
# The lint takes every unit in compile_commands.json.
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                                     EXPORT_COMPILE_COMMANDS OFF)

# The wheel holds this component and the folder brink/.
if(SKBUILD)
  install(TARGETS brink_python LIBRARY DESTINATION brink COMPONENT wheel)
  # No path leads from site-packages to libexec, so the module has copies of its own. The notices come with the tool's.
  foreach(name libcpuinfo.so.0 libisal.so.2 libsnappy.so.1)
    string(REGEX REPLACE "^lib|\\.so.*" "" dependency ${name})
    file(REAL_PATH ${BRINK_${dependency}_LIBRARY} library)
    install(FILES ${library} DESTINATION brink RENAME ${name} COMPONENT wheel)
  endforeach()
  set_target_properties(brink_python PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS brink RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party)
  # Wherever pip installs, a wheel's data lies beside its bin/. An RPATH, unlike a RUNPATH, also holds for what the
  # libraries themselves load.
  set_target_properties(brink PROPERTIES INSTALL_RPATH $ORIGIN/../libexec/brink)
  target_link_options(brink PRIVATE LINKER:--disable-new-dtags)
  install(CODE "set(tool [[$<TARGET_FILE:brink>]])
                set(libraries [[${SKBUILD_DATA_DIR}/libexec/brink]])
                set(notices [[${notices}]])
                include([[${PROJECT_SOURCE_DIR}/cmake/BundleLibraries.cmake]])" COMPONENT wheel)
  set(licences DESTINATION ${notices} COMPONENT wheel)
  brink_install_licences(${licences})
  file(GLOB nanobind_licence ${NB_DIR}-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_licence} ${licences} RENAME nanobind)
  return()
endif()

# Links to the Python sources complete the package, so that PYTHONPATH=build/python works and edits need no build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/brink brink/*.py* brink/[a-z]*)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/brink/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
