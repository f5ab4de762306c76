// Prints when someone speaks in a WAV file. Silero VAD hears it 32 ms at a time, as it would a microphone,
// and a runner carries the model's memory from one piece to the next.

#include <algorithm>
#include <cstdio>

#include <inlay/inlay.hpp>

#include "sound.hpp"

namespace {

constexpr double piece_seconds = 0.032;

/// For each piece of a sound at 8 or 16 kHz, the probability that it is speech.
inlay::Result<std::vector<float>> speech_probabilities(const char* model_file, const Sound& sound) {
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create(R"({"cpu": {"threads": 1}})"));
  // Each run's output "stateN" is the next one's input "state".
  INLAY_ASSIGN(const inlay::Model model, runtime.load(model_file, R"({"state": {"state": "stateN"}})"));
  INLAY_ASSIGN(inlay::Runner runner, model.runner());

  // The model wants each piece after the end of the one before.
  const std::int64_t piece = sound.rate == 16000 ? 512 : 256;
  const std::int64_t context = piece / 8;
  inlay::Tensor<float> window({1, context + piece});
  INLAY_TRY(runner.bind("input", window));
  INLAY_TRY(runner.bind("sr", inlay::TensorView(&sound.rate, {})));

  std::vector<float> probabilities;
  for (auto next = sound.samples.begin(); sound.samples.end() - next >= piece; next += piece) {
    std::copy_n(window.end() - context, context, window.begin());
    std::copy_n(next, piece, window.begin() + context);
    INLAY_TRY(runner.run());
    INLAY_ASSIGN(const inlay::AnyView output, runner.output("output"));
    for (const float probability : output.as<float>()) probabilities.push_back(probability);
  }
  return probabilities;
}

/// Speech starts at a sure piece, lasts through doubtful ones, and ends at a pause.
void print_speech(const std::vector<float>& probabilities) {
  constexpr float sure = 0.5F;
  constexpr float doubtful = 0.35F;
  constexpr int pause = 10;  // In pieces.
  const int count = static_cast<int>(probabilities.size());
  bool found = false;
  for (int start = 0; start < count; ++start) {
    if (!(probabilities[start] >= sure)) continue;
    int end = start + 1;
    for (int next = end; next < count && next < end + pause; ++next) {
      if (probabilities[next] >= doubtful) end = next + 1;
    }
    std::printf("speech from %.2f s to %.2f s\n", start * piece_seconds, end * piece_seconds);
    found = true;
    start = end;
  }
  if (!found) std::puts("no speech");
}

inlay::Status find_speech(const char* model_file, const char* sound_file) {
  INLAY_ASSIGN(Sound sound, read_wav(sound_file));
  if (sound.rate < 8000)
    return inlay::fail(inlay::ErrorCode::unsupported, "the rate is ", sound.rate, " Hz; the least is 8000");
  if (sound.rate != 8000 && sound.rate != 16000) sound = resampled(sound, sound.rate < 16000 ? 8000 : 16000);
  INLAY_ASSIGN(const std::vector<float> probabilities, speech_probabilities(model_file, sound));
  print_speech(probabilities);
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("Usage: find_speech SILERO_VAD.onnx SOUND.wav\n", stderr);
    return 2;
  }
  const inlay::Status status = find_speech(argv[1], argv[2]);
  if (!status) std::fprintf(stderr, "%s\n", to_string(status.error()).c_str());
  return status ? 0 : 1;
}
