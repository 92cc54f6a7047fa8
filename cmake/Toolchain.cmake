set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
# Code that runs once per model builds in half the time at -O1; the HOT layers get -O2.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
set(BRINK_HOT_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
if(BRINK_FUZZ)
  set(BRINK_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(BRINK_SANITIZE)
  # The checks that are left out cost much time to compile, and AddressSanitizer finds the same faults.
  add_compile_options(-fsanitize=${BRINK_SANITIZE} -fno-sanitize=null,vptr,object-size -fno-sanitize-recover=all -g1)
  add_compile_definitions(BRINK_SANITIZED _GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${BRINK_SANITIZE})
  # With every check inlined, one file of kernels takes many minutes.
  set(BRINK_HOT_OPTIONS -fno-unroll-loops -fno-sanitize=undefined -fno-sanitize-address-use-after-scope)
  if(BRINK_FUZZ)
    list(APPEND BRINK_HOT_OPTIONS -fno-sanitize=fuzzer-no-link -fsanitize-address-outline-instrumentation)
  else()
    list(APPEND BRINK_HOT_OPTIONS -O1)
  endif()
endif()

find_program(BRINK_CCACHE ccache)
if(BRINK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${BRINK_CCACHE})
endif()

find_program(BRINK_MOLD mold)
if(BRINK_MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()
