#pragma once

// OpenVINO's C++ API since 2022, on brink. The headers in this folder are C++17 and include none of brink's own.

// Programs count on these, since OpenVINO's headers bring them along.
#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstring>
#include <iostream>
#include <numeric>
#include <set>
#include <unordered_map>

#include "openvino/core/preprocess/pre_post_process.hpp"
#include "openvino/pass/manager.hpp"
#include "openvino/runtime/core.hpp"
