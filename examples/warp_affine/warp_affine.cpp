// WarpAffine for the CPU: an image [N,C,H,W] and a 2x3 matrix for each picture give the picture that the matrix maps
// into it. It computes what OpenCV's warpAffine does with WARP_INVERSE_MAP, INTER_LINEAR and a border of zeros.
#include <brink/c/operator.hpp>
#include <cmath>

namespace {

using namespace brink::ext;

constexpr int64_t kMatrixSize = 6;

struct Plane {
  const float* pixels;
  int64_t height;
  int64_t width;

  float at(int64_t row, int64_t column) const {
    return row >= 0 && row < height && column >= 0 && column < width ? pixels[row * width + column] : 0;
  }

  float sample(float y, float x) const {
    // Written so that NaN is outside too.
    if (!(y > -1 && y < static_cast<float>(height) && x > -1 && x < static_cast<float>(width))) return 0;
    const auto row = static_cast<int64_t>(std::floor(y));
    const auto column = static_cast<int64_t>(std::floor(x));
    const float down = y - std::floor(y);
    const float right = x - std::floor(x);
    const float upper = at(row, column) * (1 - right) + at(row, column + 1) * right;
    const float lower = at(row + 1, column) * (1 - right) + at(row + 1, column + 1) * right;
    return upper * (1 - down) + lower * down;
  }
};

class WarpAffine {
 public:
  static constexpr const char* kType = "WarpAffine";

  explicit WarpAffine(const Attributes& attributes) {
    if (attributes.flag("keep_scale_on_reshape")) {
      scale_ = attributes.reals("scale");
      if (scale_.size() != 2 || !(scale_[0] > 0 && scale_[0] < 1e6 && scale_[1] > 0 && scale_[1] < 1e6)) {
        throw std::invalid_argument("scale needs two positive numbers");
      }
    } else {
      sizes_ = attributes.integers("output_shape");
      if (sizes_.size() < 2 || sizes_.end()[-2] < 1 || sizes_.back() < 1) {
        throw std::invalid_argument("output_shape must end with a height and a width");
      }
    }
  }

  void infer(Call& call) const {
    const Input image = call.input(0);
    if (image.rank() != 4) throw std::invalid_argument("the image must be [N,C,H,W]");
    const int64_t numbers = call.input(1).element_count();
    if (numbers != kMatrixSize && numbers != kMatrixSize * image.size(0)) {
      throw std::invalid_argument("the matrix needs six numbers, or six for each picture");
    }
    const auto size = [&](int32_t side) {
      if (scale_.empty()) return sizes_[sizes_.size() - 2 + side];
      return static_cast<int64_t>(static_cast<float>(image.size(2 + side)) * static_cast<float>(scale_[side]));
    };
    call.set_output(0, BRINK_F32, {image.size(0), image.size(1), size(0), size(1)});
  }

  void compute(Call& call) const {
    const Input image = call.input(0);
    const float* pixels = image.values<float>();
    const float* matrices = call.input(1).values<float>();
    const int64_t matrix_step = call.input(1).element_count() == kMatrixSize ? 0 : kMatrixSize;
    const int64_t height = call.output(0).size(2);
    const int64_t width = call.output(0).size(3);
    float* result = call.output(0).values<float>();

    call.parallel_for(image.size(0) * image.size(1) * height, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t index = line / height;
        const Plane plane{pixels + index * image.size(2) * image.size(3), image.size(2), image.size(3)};
        const float* m = matrices + index / image.size(1) * matrix_step;
        const auto r = static_cast<float>(line % height);
        for (int64_t column = 0; column < width; ++column) {
          const auto c = static_cast<float>(column);
          result[line * width + column] = plane.sample(m[3] * c + m[4] * r + m[5], m[0] * c + m[1] * r + m[2]);
        }
      }
    });
  }

 private:
  /// One of the two is empty.
  std::vector<double> scale_;
  Shape sizes_;
};

}  // namespace

BRINK_EXTENSION(WarpAffine)
