#pragma once

#include "brink/model.h"
#include "brink/samples.h"
#include "command.h"

namespace brink::cli {

/// What -i and --steps ask for, with seeded noise for the inputs that have no file. Arrays may have a leading axis of
/// steps, and may fit the reference where they do not fit the tested model.
Samples samples_for_check(const Arguments& arguments, const Model& tested, const Model* reference);

}  // namespace brink::cli
