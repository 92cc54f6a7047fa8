# Run as the wheel is installed. Copies the shared libraries that `tool` loads, other than the C and C++ runtimes, to
# the folder `libraries` as they are, and their notices to the folder `notices`, as far as Debian provides them.
cmake_policy(VERSION 3.25)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${tool} RESOLVED_DEPENDENCIES_VAR loaded
     PRE_EXCLUDE_REGEXES "^lib(c|m|dl|pthread|rt|gcc_s|stdc\\+\\+)\\.so" "^ld-linux")
file(MAKE_DIRECTORY ${libraries} ${notices})
set(index "The brink command loads these unmodified libraries from libexec/brink, where each may be replaced.\n\n")
foreach(library ${loaded})
  # A wheel cannot hold links, so the file takes the name that the loader asks for.
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${libraries}/${name})

  # Debian may list it under /lib or /usr/lib.
  string(REGEX MATCH "/[^/]+/[^/]+$" ending ${library})
  execute_process(COMMAND dpkg-query --search *${ending} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  set(copyright /usr/share/doc/${package}/copyright)
  if(NOT EXISTS ${copyright})
    message(WARNING "No notice was found for ${name}: add its licence before you pass the wheel on")
    continue()
  endif()
  file(COPY_FILE ${copyright} ${notices}/${package})
  execute_process(COMMAND dpkg-query --show [[--showformat=${source:Package}=${source:Version}\n]] ${package}
                  OUTPUT_VARIABLE source)
  string(REGEX MATCH "^[^\n]+" source "${source}")
  string(APPEND index "${name}: its notice is ${package}, and its source is Debian's: apt-get source ${source}\n")
endforeach()
file(WRITE ${notices}/README "${index}")

# The notices only refer to these.
foreach(licence Apache-2.0 GPL-2 GPL-3 LGPL-2 LGPL-2.1 LGPL-3)
  if(EXISTS /usr/share/common-licenses/${licence})
    file(COPY_FILE /usr/share/common-licenses/${licence} ${notices}/${licence})
  endif()
endforeach()
