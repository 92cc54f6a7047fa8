#pragma once

#include <string_view>

#include "brink/model.h"

// The little languages of the Model Optimizer's flags. Each function throws InvalidArgument for text that it cannot
// read.
namespace brink::cli {

/// A value for the tensor of that name, or for the one in the same position if the name is empty.
template <class T>
using ForTensors = std::vector<std::pair<std::string, T>>;

/// Splits at the separators that are outside brackets and quotes, and trims the parts.
std::vector<std::string> split_outside_brackets(std::string_view text, char separator = ',');

/// "0:conv1[3,4],split:1[2]{i32}->[20 15],is_training->False".
std::vector<InputChoice> parse_inputs(std::string_view text);
/// "[1,3,?,?]", "(1,8),(2)" or "a[1,8],b[2]".
ForTensors<std::vector<std::int64_t>> parse_shapes(std::string_view text);
/// "[123,117,104]" or "data[1,2,3],info(4)".
ForTensors<std::vector<double>> parse_channel_values(std::string_view text);
/// "nhwc", "[n,h,w,c]" or "in(nhwc->nchw),out(nc)".
ForTensors<Layout> parse_layouts(std::string_view text);

struct Transform {
  std::string name;
  std::map<std::string, std::string> settings;
};
/// "Name[key=value;key=value],Other".
std::vector<Transform> parse_transforms(std::string_view text);
/// "{'a':'b','c':'d'}".
std::vector<std::pair<std::string, std::string>> parse_dictionary(std::string_view text);
/// "True" or "False", in any letter case.
bool parse_truth(std::string_view text);

}  // namespace brink::cli
