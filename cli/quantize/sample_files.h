#pragma once

#include "brink/model.h"
#include "brink/samples.h"
#include "command.h"

namespace brink::cli {

inline constexpr Flag kCalibrationFlag{
    "--calibration", "[NAME=]DATA",
    "Typical inputs: an .npz or .npy with a leading samples axis, or a folder of pictures, sounds or arrays", true};

/// The samples that the values of a flag name, which are read as they are asked for. None if the flag is not given.
Samples samples_from(const Arguments& arguments, std::string_view flag, const Model& model);

}  // namespace brink::cli
