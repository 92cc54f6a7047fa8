# brink_compile_by_folder(TARGET) compiles the target's sources in each folder as one unit. Most of a file's time goes
# to the standard library's headers and templates, so this builds and lints several times faster. The price is that
# names private to a file must be unique within its folder.
function(brink_compile_by_folder target)
  if(NOT BRINK_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# brink_layer(NAME [HOT] USES targets...) builds everything under src/NAME as the static library brink_NAME.
# A HOT layer is optimised harder, and file by file, since Highway includes each file again for every instruction set.
function(brink_layer name)
  cmake_parse_arguments(ARG "HOT" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /gpu/drivers/[^/]+/[^/]+$)
  if(NOT sources)
    add_library(brink_${name} INTERFACE)
    target_link_libraries(brink_${name} INTERFACE ${ARG_USES})
    return()
  endif()
  add_library(brink_${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY BRINK_LAYERS brink_${name})
  target_include_directories(brink_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(brink_${name} PUBLIC ${ARG_USES})
  if(ARG_HOT)
    target_compile_options(brink_${name} PRIVATE ${BRINK_HOT_OPTIONS})
  else()
    brink_compile_by_folder(brink_${name})
  endif()
endfunction()

# brink_gpu_driver(FOLDER libraries...) builds src/FOLDER, which implements driver.h, as brink_gpu_driver. It is apart
# from its layer so that no other code depends on the libraries.
function(brink_gpu_driver folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(brink_gpu_driver STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY BRINK_LAYERS brink_gpu_driver)
  target_link_libraries(brink_gpu_driver PRIVATE brink_base ${ARGN})
  brink_compile_by_folder(brink_gpu_driver)
endfunction()

# brink_embed(LAYER files...) lets the layer's code have the text file src/PATH as a string literal, with
# #include "embedded/PATH.inc". A PATH that starts with include/ is a public header.
function(brink_embed layer)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  target_include_directories(brink_${layer} PRIVATE ${folder})
  foreach(path ${ARGN})
    set(file ${PROJECT_SOURCE_DIR}/src/${path})
    if(path MATCHES "^include/")
      set(file ${PROJECT_SOURCE_DIR}/${path})
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT ${folder}/embedded/${path}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()
endfunction()

# brink_flatbuffers_schema(LAYER FOLDER/NAME.fbs) lets the layer's code have what flatc makes of that file of its own,
# with #include <FOLDER/NAME_generated.h>. The header is made while configuring, because the lint builds nothing, and
# it is a system header, which the lint passes over.
function(brink_flatbuffers_schema layer path)
  set(file ${PROJECT_SOURCE_DIR}/src/${layer}/${path})
  set(folder ${PROJECT_BINARY_DIR}/generated/schemas)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file} ${BRINK_FLATC})
  cmake_path(GET path PARENT_PATH subfolder)
  cmake_path(GET path STEM name)
  execute_process(COMMAND ${BRINK_FLATC} --cpp --cpp-std c++17 --cpp-static-reflection -o ${folder}/new ${file}
                  COMMAND_ERROR_IS_FATAL ANY)
  # An unchanged header keeps its time, so that nothing is compiled again.
  file(MAKE_DIRECTORY ${folder}/${subfolder})
  file(COPY_FILE ${folder}/new/${name}_generated.h ${folder}/${subfolder}/${name}_generated.h ONLY_IF_DIFFERENT)
  target_include_directories(brink_${layer} SYSTEM PRIVATE ${folder})
endfunction()
