#include <inlay/generate.hpp>

#include "src/capi/handles.hpp"

using namespace inlay;
using namespace inlay::detail::capi;

struct InlayGenerator {
  Generator generator;
  std::uint64_t batch;
};

InlayError* inlay_generator_create(const InlayModel* model, uint64_t batch, int64_t max_length,
                                   int64_t capacity, InlayGenerator** generator) {
  return call(__func__, {{model, "model"}, result(generator, "generator")}, [&]() -> Status {
    INLAY_TRY(check_length("rows", batch, 1));
    INLAY_ASSIGN(Generator made,
                 Generator::create(model->model, {static_cast<std::size_t>(batch), max_length, capacity}));
    *generator = new InlayGenerator{std::move(made), batch};
    return {};
  });
}

int64_t inlay_generator_max_length(const InlayGenerator* generator) {
  return generator != nullptr ? generator->generator.max_length() : 0;
}

InlayError* inlay_generator_set_sampling(InlayGenerator* generator, float temperature, int64_t top_k,
                                         float top_p, uint64_t seed) {
  return call(__func__, {{generator, "generator"}}, [&] {
    return generator->generator.set_sampling({temperature, top_k, top_p, seed});
  });
}

uint64_t inlay_generator_input_count(const InlayGenerator* generator) {
  return generator != nullptr ? generator->generator.inputs().size() : 0;
}

InlayError* inlay_generator_input(const InlayGenerator* generator, uint64_t index, const InlayPort** port) {
  return call(__func__, {{generator, "generator"}, result(port, "port")},
              [&] { return get_port("input", generator->generator.inputs(), index, port); });
}

InlayError* inlay_generator_set_input(InlayGenerator* generator, const char* name, int32_t type,
                                      const int64_t* shape, int32_t rank, const void* data, uint64_t bytes) {
  return call(__func__, {{generator, "generator"}, {name, "name"}}, [&]() -> Status {
    INLAY_ASSIGN(const AnyView view, view_of(name, type, shape, rank, data, bytes));
    return generator->generator.set_input(name, view);
  });
}

InlayError* inlay_generator_append(InlayGenerator* generator, uint64_t row, const int64_t* tokens,
                                   uint64_t count) {
  return call(__func__, {{generator, "generator"}, {tokens, count, "tokens"}}, [&]() -> Status {
    INLAY_TRY(check_index("row", row, generator->batch));
    INLAY_TRY(check_length("tokens", count, sizeof *tokens));
    return generator->generator.append(std::span(tokens, count), row);
  });
}

InlayError* inlay_generator_tokens(const InlayGenerator* generator, uint64_t row, const int64_t** tokens,
                                   uint64_t* count) {
  return call(__func__, {{generator, "generator"}, result(tokens, "tokens"), result(count, "count")},
              [&]() -> Status {
                INLAY_TRY(check_index("row", row, generator->batch));
                const std::span<const TokenId> held = generator->generator.tokens(row);
                *tokens = held.data();
                *count = held.size();
                return {};
              });
}

InlayError* inlay_generator_rewind(InlayGenerator* generator, uint64_t row, int64_t length) {
  return call(__func__, {{generator, "generator"}}, [&]() -> Status {
    INLAY_TRY(check_index("row", row, generator->batch));
    return generator->generator.rewind(length, row);
  });
}

InlayError* inlay_generator_logits(InlayGenerator* generator, uint64_t row, const InlayRunOptions* options,
                                   const float** logits, uint64_t* count) {
  return call(__func__, {{generator, "generator"}, result(logits, "logits"), result(count, "count")},
              [&]() -> Status {
                INLAY_TRY(check_index("row", row, generator->batch));
                INLAY_ASSIGN(const auto scores, generator->generator.logits(row, starting_now(options)));
                *logits = scores.data();
                *count = scores.size();
                return {};
              });
}

InlayError* inlay_generator_next(InlayGenerator* generator, uint64_t row, const InlayRunOptions* options,
                                 int64_t* token) {
  return call(__func__, {{generator, "generator"}, result(token, "token")}, [&]() -> Status {
    INLAY_TRY(check_index("row", row, generator->batch));
    INLAY_ASSIGN(*token, generator->generator.next(row, starting_now(options)));
    return {};
  });
}

InlayError* inlay_generator_generate(InlayGenerator* generator, int64_t count, const int64_t* stop_tokens,
                                     uint64_t stop_token_count, const InlayRunOptions* options,
                                     InlayTokenCallback on_token, void* user_data) {
  return call(__func__, {{generator, "generator"}, {stop_tokens, stop_token_count, "stop_tokens"}},
              [&]() -> Status {
                INLAY_TRY(check_length("tokens", stop_token_count, sizeof *stop_tokens));
                GenerateOptions request{.count = count,
                                        .stop_tokens = {stop_tokens, stop_tokens + stop_token_count},
                                        .run = starting_now(options)};
                if (on_token != nullptr) {
                  request.on_token = [&](TokenId token, std::size_t row) {
                    return on_token(user_data, row, token) != 0;
                  };
                }
                return generator->generator.generate(request).status();
              });
}

void inlay_generator_free(InlayGenerator* generator) { delete generator; }
