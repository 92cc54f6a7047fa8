#include "base/cancellation.h"

#include "brink/error.h"

namespace brink {

void throw_cancelled() { throw Error(Error::Kind::cancelled, "the inference was cancelled"); }

}  // namespace brink
