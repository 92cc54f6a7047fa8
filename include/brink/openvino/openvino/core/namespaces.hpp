#pragma once

// The linker sees other names than OpenVINO's, so a process may also hold the real one, as some builds of OpenCV do. An
// inline namespace would do that too, but programs declare these classes ahead of the headers. For such declarations,
// the CMake target and pkg-config define the same.
#ifndef ov
#define ov brink_ov
#endif
#ifndef InferenceEngine
#define InferenceEngine brink_ie
#endif
