#pragma once

#include "formats/common/tf_ops/tf_ops.h"

namespace brink::formats::tf_ops {

ValueIds resize_bilinear(Call& n);
ValueIds resize_nearest(Call& n);
ValueIds resize_bicubic(Call& n);

}  // namespace brink::formats::tf_ops
