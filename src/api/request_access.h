#pragma once

#include "brink/request.h"
#include "execute/counters/observer.h"

namespace brink {

/// The inside of a Request, for the rest of the library.
struct RequestAccess {
  /// From now on the request's inferences show their tensors to `observer`, which must outlive them, and are not
  /// timed. Null ends that. The state is kept.
  static void observe(Request& request, Observer* observer);
  /// Resets the states that grow, so that an inference which is repeated does the same work each time.
  static void empty_growing_states(Request& request);
};

}  // namespace brink
