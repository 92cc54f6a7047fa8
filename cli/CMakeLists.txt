file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(brink ${sources})
brink_compile_by_folder(brink)
target_include_directories(brink PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(brink PRIVATE brink_analysis brink_cli11 brink_json brink_stb brink_zlib)

# These two hold large header libraries that run once, and optimising them would double the time to compile.
set_source_files_properties(json.cpp parser.cpp PROPERTIES COMPILE_OPTIONS -O0)
