# A library of their own, so that the fuzzer can link them.
file(GLOB decoders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} data/pictures/*.cpp)
set(data_files console.cpp data/disk_file.cpp data/live_input.cpp data/long_tensors.cpp data/npy.cpp data/npz.cpp
               data/picture.cpp data/sound.cpp data/wav_file.cpp ${decoders})
list(TRANSFORM data_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_library(brink_data_files STATIC ${data_files})
brink_compile_by_folder(brink_data_files)
target_include_directories(brink_data_files PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(brink_data_files PUBLIC brink_api brink_sndfile
                                       PRIVATE brink_exif brink_gif brink_jpeg brink_png brink_stb brink_z brink_zip)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${data_files})
add_executable(brink ${sources})
brink_compile_by_folder(brink)
target_link_libraries(brink PRIVATE brink_analysis brink_cli11 brink_data_files)

# It holds a large header library that runs once, and optimising that would double the time to compile.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0)
