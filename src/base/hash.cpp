#include "base/hash.h"

// Compiled in, so that users of the static library need no libxxhash.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

namespace brink {

Hash128 hash_bytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

std::string to_string(const Hash128& hash) { return format("{:016x}{:016x}", hash.high, hash.low); }

}  // namespace brink
