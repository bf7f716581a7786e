#include "cpu/matrix/sliding.hpp"

namespace supple::testing {
namespace {

using enum math::Pooling;

void check(math::Pooling pooling, int64_t batch, int64_t channels, const Windows& windows) {
  std::vector<float> input = random_floats(batch * count_of(windows, &math::Window::input) * channels, 1);
  input[input.size() / 2] = not_a_number;
  input[input.size() / 3] = -infinity;

  std::vector<double> expected;
  for (int64_t position = 0; position < batch * count_of(windows, &math::Window::output); ++position) {
    std::vector<double> results(channels, pooling == max ? -infinity : 0);
    double divisor = 0;
    for (int64_t tap = 0; tap < count_of(windows, &math::Window::size); ++tap) {
      const Reach at = reach(windows, position, tap);
      divisor += pooling == average ? at.inside : at.within_padding;
      for (int64_t channel = 0; channel < channels && at.inside; ++channel) {
        const double x = input[at.input * channels + channel];
        double& result = results[channel];
        result = pooling != max ? result + x : std::isnan(x) || x > result ? x : result;
      }
    }
    for (const double result : results) expected.push_back(pooling == max ? result : result / divisor);
  }
  for_each_target([&] {
    const Result result(std::ssize(expected));
    Rig().run(math::Pool{pooling, batch, channels, array(windows), address(input.data()), result.address()});
    result.expect(expected);
  });
}

TEST(Pool, MatchesTheDefinitionOnRandomShapes) {
  std::minstd_rand random = seeded(1);
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    check(static_cast<math::Pooling>(round % 3), 1 + round % 2, 1 + random() % 80, random_windows(random));
  }
}

TEST(Pool, LeavesTapsPastThePaddingOutOfTheDivisor) {
  math::Window overhanging = window(6, 3, 2, 1, 1, 1);
  ++overhanging.output;
  for (const math::Pooling pooling : {max, average, average_with_padding})
    check(pooling, 1, 5, {overhanging, overhanging});
}

TEST(Pool, SharesLargeImagesBetweenThreads) { check(max, 2, 64, {same(40, 3, 2), same(43, 3, 2)}); }

}  // namespace
}  // namespace supple::testing
