// The generating half of a chat; chat.py turns text into ids and back.
//
// Each line of input is the whole conversation so far, as ids. The answer is written as it is made, an id on
// each line, and then a line with why it ended and how many tokens the cache spared. Any new line of input,
// even an empty one, stops the answer in progress.

#include <algorithm>
#include <iostream>
#include <iterator>
#include <sstream>
#include <thread>

#include <nlohmann/json.hpp>

#include <inlay/generate.hpp>

namespace {

using Tokens = std::vector<inlay::TokenId>;

inlay::Status answer(inlay::Generator& generator, const Tokens& conversation,
                     inlay::GenerateOptions options) {
  // A chat template may rewrite earlier turns, so keep only what the two have in common.
  const std::int64_t kept =
      std::ranges::mismatch(conversation, generator.tokens()).in1 - conversation.begin();
  const std::int64_t room = generator.max_length() - std::ssize(conversation);
  if (room <= 0) {
    std::cout << "full " << kept << std::endl;
    return {};
  }
  INLAY_TRY(generator.rewind(kept));
  INLAY_TRY(generator.append(std::span(conversation).subspan(kept)));

  options.count = std::min(options.count, room);
  options.on_token = [](inlay::TokenId token, std::size_t) { return bool(std::cout << token << std::endl); };
  const auto made = generator.generate(options);
  if (!made && made.error().code != inlay::ErrorCode::cancelled) return made.error();

  const char* reason = options.count == room ? "full " : "long ";
  if (!made) {
    reason = "stopped ";
  } else if (std::ranges::count(options.stop_tokens, generator.tokens().back()) > 0) {
    reason = "done ";
  }
  std::cout << reason << kept << std::endl;
  return {};
}

inlay::Status chat(const char* model_file, const nlohmann::json& settings) {
  const std::string load_options = settings.value("options", nlohmann::json::object()).dump();
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create(load_options));
  INLAY_ASSIGN(inlay::Generator generator,
               inlay::Generator::load(runtime, model_file, {}, {.max_length = settings.value("context", 0)}));
  INLAY_TRY(generator.set_sampling({.temperature = settings.value("temperature", 0.0F),
                                    .top_p = settings.value("top_p", 1.0F),
                                    .seed = settings.value("seed", std::uint64_t{0})}));
  inlay::GenerateOptions options{.count = settings.value("longest", 512),
                                 .stop_tokens = settings.value("stop", Tokens{})};
  std::cout << "ready " << generator.max_length() << std::endl;

  std::cin.tie(nullptr);  // Or reading would flush the stream that the other thread writes.
  std::jthread answering;
  for (std::string line; std::getline(std::cin, line);) {
    answering = {};  // Asks it to stop, and waits.
    std::istringstream words(line);
    Tokens conversation(std::istream_iterator<inlay::TokenId>(words), {});
    if (conversation.empty()) continue;
    answering = std::jthread([&, conversation = std::move(conversation)](const std::stop_token& stop) {
      options.run.stop = stop;
      const inlay::Status status = answer(generator, conversation, options);
      if (!status) std::cout << "error " << status.error().message << std::endl;
    });
  }
  if (answering.joinable()) answering.join();
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "Usage: chat MODEL [JSON], or ./dev chat to talk in words\n";
    return 2;
  }
  const inlay::Status status = chat(argv[1], nlohmann::json::parse(argc == 3 ? argv[2] : "{}"));
  if (!status) std::cerr << to_string(status.error()) << '\n';
  return status ? 0 : 1;
} catch (const nlohmann::json::exception& error) {
  std::cerr << "bad settings: " << error.what() << '\n';
  return 2;
}
