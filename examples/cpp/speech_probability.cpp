// Prints how likely each 32 ms of audio is to be speech, by Silero VAD. The audio comes on standard input:
//
//     sox clip.wav -r 16000 -c 1 -t f32 - | speech_probability silero_vad.onnx

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include <supple/supple.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: speech_probability silero_vad.onnx < samples.f32\n", stderr);
    return 2;
  }
  const auto model = supple::Model::load(argv[1], {.threads = 1});

  // The network's memory stays inside the context from one chunk to the next.
  auto context = model.context({.carry = {{"stateN", "state"}}});
  context.set_state("state", supple::Tensor::view(std::vector<float>(2 * 128), {2, 1, 128}));

  constexpr int overlap = 64;
  constexpr int chunk = 512;
  std::array<float, overlap + chunk> window{};
  const std::array<std::int64_t, 1> rate{16000};
  const supple::NamedTensors inputs{{"input", supple::Tensor::view(window, {1, overlap + chunk})},
                                    {"sr", supple::Tensor::view(rate, {})}};

  while (std::fread(&window[overlap], sizeof(float), chunk, stdin) == chunk) {
    std::printf("%.4f\n", context.run(inputs)["output"].values<float>()[0]);
    std::copy(window.end() - overlap, window.end(), window.begin());
  }
} catch (const supple::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
