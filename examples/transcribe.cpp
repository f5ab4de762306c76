// The model's half of a transcription by Whisper; transcribe.py turns sound into features, and ids into text.
//
// For each 30 seconds, the input has a line with the numbers of mel bands and of frames, and then that many
// raw floats. The output has a line of ids, which is empty if nobody speaks.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <limits>

#include <nlohmann/json.hpp>

#include <inlay/generate.hpp>

namespace {

using inlay::TokenId;
using Tokens = std::vector<TokenId>;

/// The ids that steer Whisper, from its generation_config.json.
struct Vocabulary {
  Vocabulary(const nlohmann::json& config, const std::string& language)
      : start(config.at("decoder_start_token_id")),
        end(config.at("eos_token_id")),
        task{config.at("no_timestamps_token_id").get<TokenId>()},
        no_speech(task[0] - 1),
        banned(config.value("suppress_tokens", Tokens{})),
        longest(config.value("max_length", 448) / 2) {
    if (!config.value("is_multilingual", false)) return;
    task.insert(task.begin(), config.at("task_to_id").at("transcribe").get<TokenId>());
    for (const auto& entry : config.at("lang_to_id").items()) {
      if (language.empty() || entry.key() == "<|" + language + "|>") languages.push_back(entry.value());
    }
  }

  TokenId start, end;
  Tokens task;
  TokenId no_speech;
  Tokens banned;
  std::int64_t longest;
  Tokens languages;  ///< To choose from. A model that knows only English has none.
};

float probability(std::span<const float> logits, TokenId token) {
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit - logits[token]);
  return 1 / sum;
}

/// The likeliest piece of text, or the end. Timestamps and the other special ids come after `end`.
TokenId choose(std::span<const float> logits, const Vocabulary& ids) {
  std::vector<float> allowed(logits.begin(), logits.begin() + ids.end + 1);
  for (const TokenId token : ids.banned) {
    if (token >= 0 && token < ids.end) allowed[token] = -std::numeric_limits<float>::infinity();
  }
  return std::ranges::max_element(allowed) - allowed.begin();
}

inlay::Result<Tokens> decode(inlay::Generator& decoder, const inlay::AnyView& heard, const Vocabulary& ids) {
  // Every layer's keys and values for the sound are computed once, here.
  INLAY_TRY(decoder.set_input("encoder_hidden_states", heard));
  INLAY_TRY(decoder.append({&ids.start, 1}));
  INLAY_ASSIGN(const std::span<const float> first, decoder.logits());
  const auto known = [&](TokenId token) { return token >= 0 && token < std::ssize(first); };
  if (!known(ids.end) || !known(ids.no_speech) || !std::ranges::all_of(ids.languages, known))
    return inlay::fail(inlay::ErrorCode::invalid_argument, "the configuration is for another model");
  const float silent = probability(first, ids.no_speech);
  if (silent > 0.8F) return Tokens{};
  if (!ids.languages.empty()) {
    const TokenId language = std::ranges::max(ids.languages, {}, [&](TokenId token) { return first[token]; });
    INLAY_TRY(decoder.append({&language, 1}));
  }
  INLAY_TRY(decoder.append(ids.task));

  Tokens text;
  float surprise = 0;
  while (std::ssize(text) < ids.longest) {
    INLAY_ASSIGN(const std::span<const float> logits, decoder.logits());
    const TokenId token = choose(logits, ids);
    surprise -= std::log(probability(logits, token));
    if (token == ids.end) break;
    text.push_back(token);
    INLAY_TRY(decoder.append({&token, 1}));
  }
  // Whisper makes up words for noise, but is unsure of them.
  return silent > 0.6F && surprise > float(text.size() + 1) ? Tokens{} : text;
}

inlay::Status transcribe(const char* encoder_file, const char* decoder_file, const Vocabulary& ids,
                         std::string_view options) {
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create(options));
  INLAY_ASSIGN(const inlay::Model encoder, runtime.load(encoder_file));
  INLAY_ASSIGN(inlay::Generator decoder, inlay::Generator::load(runtime, decoder_file));
  for (std::uint16_t bands = 0, frames = 0; std::cin >> bands >> frames && std::cin.get() == '\n';) {
    inlay::Tensor<float> features({1, bands, frames});
    if (!std::cin.read(reinterpret_cast<char*>(features.data()),
                       std::streamsize(sizeof(float)) * bands * frames))
      return inlay::fail(inlay::ErrorCode::io, "the features end early");
    INLAY_ASSIGN(const auto heard, encoder.run({{"input_features", features}}));
    INLAY_ASSIGN(const Tokens text, decode(decoder, heard[0], ids));
    for (const TokenId token : text) std::cout << token << ' ';
    std::cout << std::endl;
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4 || argc > 6) {
    std::cerr
        << "Usage: transcribe ENCODER DECODER GENERATION_CONFIG [LANGUAGE [OPTIONS]], or ./dev transcribe\n";
    return 2;
  }
  const Vocabulary ids(nlohmann::json::parse(std::ifstream(argv[3])), argc > 4 ? argv[4] : "");
  const inlay::Status status = transcribe(argv[1], argv[2], ids, argc > 5 ? argv[5] : "{}");
  if (!status) std::cerr << to_string(status.error()) << '\n';
  return status ? 0 : 1;
} catch (const nlohmann::json::exception& error) {
  std::cerr << "'" << argv[3] << "' is not Whisper's generation_config.json: " << error.what() << '\n';
  return 1;
}
