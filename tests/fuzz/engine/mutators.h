#pragma once

#include <random>
#include <string>

// Changes that leave a file well formed, so that it gets past the parser and into the operators.
namespace brink::fuzz {

using Random = std::minstd_rand;

/// Changes, drops or repeats one field of a protocol buffer, at any depth. False if the bytes are none.
bool mutate_protobuf(std::string& bytes, Random& random);
/// Changes a number or a quoted word, or drops or repeats a line, before the first zero byte.
void mutate_text(std::string& bytes, Random& random);
/// Overwrites one aligned number.
void mutate_in_place(std::string& bytes, Random& random);

}  // namespace brink::fuzz
