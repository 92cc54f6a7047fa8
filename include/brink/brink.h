#pragma once

// The whole C++ API. A Model is read from a file and compiled for a device; a CompiledModel makes Requests, which run
// it.
#include "brink/benchmark.h"
#include "brink/check.h"
#include "brink/compiled_model.h"
#include "brink/devices.h"
#include "brink/element_type.h"
#include "brink/error.h"
#include "brink/extensions.h"
#include "brink/model.h"
#include "brink/new_op.h"
#include "brink/offload.h"
#include "brink/placement.h"
#include "brink/precision.h"
#include "brink/preprocessing.h"
#include "brink/quantize.h"
#include "brink/report.h"
#include "brink/request.h"
#include "brink/stream.h"
#include "brink/tensor.h"
#include "brink/tensor_info.h"
#include "brink/version.h"
