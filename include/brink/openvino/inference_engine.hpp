#pragma once

// OpenVINO's C++ API of 2019 to 2021, on brink, with the members of every year at once. openvino/openvino.hpp says what
// holds for all the headers in this folder.

// Programs count on these, since OpenVINO's headers bring them along.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <numeric>
#include <set>
#include <unordered_map>

#include "ie_core.hpp"
#include "ie_plugin_dispatcher.hpp"
