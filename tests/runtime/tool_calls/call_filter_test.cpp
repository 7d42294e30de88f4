#include "runtime/tool_calls/call_filter.h"

#include <doctest/doctest.h>

#include "format/model_file.h"
#include "tests/runtime/session/client.h"
#include "tests/runtime/tool_calls/house.h"
#include "tests/support/flash.h"
#include "tests/support/text_model.h"
#include "tests/support/tiny_tokenizer.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kFirstPiece = kTinyFirstByteToken + 256;
constexpr uint32_t kControlPieces = 6;

// The first are control tokens. The others straddle the parts of a call, as real ones do.
const std::vector<std::string> kPieces = {
    "<tool_call>",  "</tool_call>", "<|\"|>",    "<|tool_call>",
    "<tool_call|>", "<think>",      "<tool",     "_call",
    ">\n",          ">[",           ">x",        "a<tool_call>\n",
    "<tool_call>!", "{\"",          "\":",       "\",",
    "\"}",          "}}\n",         "(), stop(", "), stop(",
    "='",           "')",           "set",       "stop",
    "room",         "hall",         "ab",        "é",
    "a\xC3",        "\n</",         "parameter", "None",
    "12",           "=x:x",         "<b",        "[a"};

uint32_t token_of(std::string_view piece) {
  const auto found = std::ranges::find(kPieces, piece);
  return found != kPieces.end() ? kFirstPiece + static_cast<uint32_t>(found - kPieces.begin())
                                : kTinyFirstByteToken + static_cast<uint8_t>(piece.at(0));
}
bool is_control_piece(uint32_t token) { return token - kFirstPiece < kControlPieces; }

const TinyModel& calling_model() {
  static const TinyModel tiny = edited(usual_model(), [](schema::ModelT& model) {
    auto& tokenizer = *model.tokenizer;
    tokenizer.token_bytes.resize(tokenizer.token_starts[kFirstPiece]);
    for (uint32_t index = 0; index < kPieces.size(); ++index) {
      const std::string& text = kPieces[index];
      tokenizer.token_bytes.insert(tokenizer.token_bytes.end(), text.begin(), text.end());
      tokenizer.token_starts.at(kFirstPiece + index + 1) =
          static_cast<uint32_t>(tokenizer.token_bytes.size());
      if (index < kControlPieces) tokenizer.control_tokens.push_back(kFirstPiece + index);
      tokenizer.longest_token_bytes =
          std::max(tokenizer.longest_token_bytes, static_cast<uint32_t>(text.size()));
    }
  });
  return tiny;
}

// ---- The filter alone ----

class Filter {
 public:
  explicit Filter(const thimble_tools& tools)
      : compiled(tools),
        file_(ModelFile::open(calling_model().bytes.data(), calling_model().bytes.size())),
        classes_(TinyShape{}.vocabulary),
        filter_(tool_calls::Toolset(compiled.data()), file_->model(),
                json_schema::Vocabulary(file_->model(), classes_.data()), &scratch_) {
    get().restart();
  }

  sampling::TokenFilter& get() { return filter_; }
  const schema::Tokenizer& tables() const { return *file_->model().tokenizer(); }
  std::string_view spelling(uint32_t token) const { return token_text(tables(), token); }

  // Of logits that are zero, but for one.
  Logits mask(uint32_t favourite = 0, float logit = 0) {
    Logits logits(classes_.size());
    logits[favourite] = logit;
    const uint32_t left = get().mask(logits);
    CHECK(left == logits.size() - std::ranges::count(logits, sampling::kMaskedLogit));
    return logits;
  }
  bool allows(std::string_view piece) { return mask()[token_of(piece)] == 0; }

  bool read(uint32_t token) {
    thimble_event event{};
    const sampling::Reading reading =
        get().read(token, is_control_piece(token) ? "" : spelling(token), false, event);
    text += reading.text;
    CHECK(add_deltas(calls, api::calls(event)));
    return reading.complete;
  }
  void spell(std::string_view bytes) {
    for (const char byte : bytes) read(token_of({&byte, 1}));
  }

  CompiledTools compiled;
  std::string text;
  std::vector<Call> calls;

 private:
  Result<ModelFile> file_;
  std::vector<uint8_t> classes_;
  tool_calls::CallFilter::Walk::Scratch scratch_;
  tool_calls::CallFilter filter_;
};

// Along `start`, and then at random.
void check_masks(std::string_view list, int32_t preset, uint32_t seed,
                 std::string_view start = {}) {
  Filter filter(tools_of(list, preset, THIMBLE_TOOL_CHOICE_REQUIRED));
  const tool_calls::Toolset toolset(filter.compiled.data());
  const auto spares = std::make_unique<tool_calls::SparePaths>();
  std::vector<tool_calls::ReplyState> states(3);
  states[0].restart(toolset);
  const auto after = [&](std::string_view bytes) -> const tool_calls::ReplyState* {
    const tool_calls::ReplyState* state = states.data();
    for (size_t i = 0; i < bytes.size(); state = &states[1 + i++ % 2]) {
      if (!states[1 + i % 2].follow({toolset, *spares}, *state, bytes[i])) return nullptr;
    }
    return state;
  };
  Choices choices(seed);
  for (std::string reply; reply.size() < (start.empty() ? 160 : start.size() + 20);) {
    CAPTURE(reply);
    const Logits logits = filter.mask();
    CHECK((logits[kTinyTurnEnd] == 0) == states[0].is_whole({toolset, *spares}));
    Tokens allowed;
    for (uint32_t token = kTinyFirstByteToken; token < kTinyTokenCount; ++token) {
      const std::string_view piece = filter.spelling(token);
      const bool fits = after(piece) != nullptr;
      if (is_control_piece(token) ? logits[token] == 0 && !fits : (logits[token] == 0) != fits)
        FAIL("wrong for ", piece);
      if (logits[token] == 0) allowed.insert(allowed.end(), piece.size() > 1 ? 9 : 1, token);
    }
    const uint32_t token = reply.size() < start.size() ? token_of(start.substr(reply.size(), 1))
                                                       : allowed.at(choices.below(allowed.size()));
    reply += filter.spelling(token);
    states[0].assign(*after(filter.spelling(token)));
    states[0].begin_token();
    if (filter.read(token)) break;
  }
  for (const Call& call : filter.calls)
    CHECK_MESSAGE((!call.whole || list != kHouseTools || fits_house(call)), call.arguments);
}

TEST_CASE("in a call, the mask leaves exactly the tokens whose bytes may come") {
  for (const int32_t preset :
       {THIMBLE_SYNTAX_HERMES, THIMBLE_SYNTAX_LFM, THIMBLE_SYNTAX_QWEN35, THIMBLE_SYNTAX_GEMMA4}) {
    for (uint32_t seed = 1; seed <= 3; ++seed) check_masks(kHouseTools, preset, seed);
  }
}

TEST_CASE("so it does where a plain token may end a key or a string") {
  constexpr std::string_view kOpen = R"([{"name":"f","parameters":{"additionalProperties":true,
      "properties":{"p":{"type":"string","pattern":"^[a-z<>/]*$"}}}}])";
  const std::string tagged = "<tool_call>\n<function=f>\n<parameter=";
  for (const auto& [preset, start] : std::initializer_list<std::pair<int32_t, std::string>>{
           {THIMBLE_SYNTAX_LFM, "<|tool_call_start|>[f(k=1, ab='x')"},
           {THIMBLE_SYNTAX_QWEN35, tagged + "k>\n12\n</parameter>\n<parameter=p>\na</parameter>"},
           {THIMBLE_SYNTAX_QWEN35, tagged + "k>\nx\n</parameter>"},
           {THIMBLE_SYNTAX_FUNCTION_GEMMA, "<start_function_call>call:f{k:{j:<escape>a<escape>}"}})
    check_masks(kOpen, preset, 1, start);
}

TEST_CASE("free text loses only the tokens that open a call wrongly") {
  Filter filter(tools_of(kHouseTools));
  const auto masked = [&] { return std::ranges::count(filter.mask(), sampling::kMaskedLogit); };
  CHECK(masked() == 1);
  CHECK(!filter.allows("<tool_call>!"));
  CHECK(filter.get().allows_penalties());
  filter.read(token_of("</tool_call>"));
  filter.spell("So <tool_call");
  CHECK(masked() == 3);
  CHECK((filter.allows(">\n") && !filter.allows(">[") && !filter.allows(">x")));
  filter.read(token_of("a<tool_call>\n"));
  CHECK(filter.text == "So <tool_calla");
  CHECK(!filter.get().allows_penalties());

  Filter leading(tools_of(kHouseTools, THIMBLE_SYNTAX_LLAMA3));
  leading.spell(R"({"name": "stop", "parameters": )");
  CHECK((leading.allows("{") && leading.allows("hall") && !leading.allows("{\"")));
  leading.read(token_of("12"));
  CHECK(leading.text == R"({"name": "stop", "parameters": 12)");

  CHECK(!Filter(tools_of(kHouseTools, 0, THIMBLE_TOOL_CHOICE_NONE)).allows("<tool_call>"));
}

TEST_CASE("a marker that very many tokens hold is masked as well") {
  const thimble_call_syntax syntax = {.struct_size = sizeof syntax, .marker = "l"};
  thimble_tools tools = tools_of(kHouseTools);
  tools.syntax = &syntax;
  Filter filter(tools);
  CHECK((filter.allows("<tool") && filter.allows("room") && !filter.allows("hall")));
}

TEST_CASE("a control token stands for its spelling only where the syntax has it") {
  Filter filter(tools_of(kHouseTools, THIMBLE_SYNTAX_GEMMA4));
  filter.read(token_of("<|tool_call>"));
  filter.spell("call:set.note{text:");
  filter.read(token_of("<|\"|>"));
  CHECK((!filter.allows("<tool_call|>") && !filter.allows("<think>")));
  filter.read(token_of("a\xC3"));
  CHECK(filter.calls.at(0).arguments == R"({"text":"a)");
  CHECK(!filter.allows("<|\"|>"));
  filter.spell("\xA9");
  filter.read(token_of("<|\"|>"));
  filter.spell("}");
  CHECK(filter.allows("<tool_call|>"));
  CHECK(filter.calls == std::vector<Call>{{"set.note", R"({"text":"aé"})"}});
  CHECK(filter.text.empty());

  constexpr std::string_view kOpen = R"([{"name":"f","parameters":{"required":["a"]}}])";
  Filter open(tools_of(kOpen));
  open.spell("<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"");
  CHECK((open.allows("<tool_call>!") && !open.allows("</tool_call>")));
}

TEST_CASE("what the syntax forces is forecast, control tokens too") {
  Filter filter(tools_of(kHouseTools, THIMBLE_SYNTAX_GEMMA4));
  InArena<tokenizer::Tokenizer> tokenizer(filter.tables());
  const auto forecast = [&](std::initializer_list<std::string_view> pieces) {
    Tokens drafts;
    for (const std::string_view piece : pieces) drafts.push_back(token_of(piece));
    return filter.get().forecast(drafts, *tokenizer);
  };
  CHECK(forecast({"<think>", "a"}).allowed);
  CHECK(forecast({"a"}).forced_token == kNoToken);
  CHECK(forecast({"<|tool_call>"}).forced_token != kNoToken);
  CHECK(!forecast({"<|tool_call>", "<think>"}).allowed);
  filter.spell("<|tool_call>call:stop{");
  CHECK(forecast({"}"}).forced_token == token_of("<tool_call|>"));
  CHECK(forecast({"}", "<tool_call|>"}).forced_token == kNoToken);
}

TEST_CASE("a token may end one call and start another, but not two") {
  Filter filter(tools_of(kHouseTools, THIMBLE_SYNTAX_LFM));
  filter.spell("<|tool_call_start|>[stop(), stop");
  CHECK(!filter.allows("(), stop("));
  filter.spell("(");
  filter.read(token_of("), stop("));
  CHECK(filter.calls == std::vector<Call>{{"stop", "{}"}, {"stop", "{}"}, {"stop", "{", false}});
}

TEST_CASE("a model that would write on after a call ends its turn") {
  Filter filter(tools_of(kHouseTools));
  filter.spell("<tool_call>\n{\"name\": \"stop\", \"arguments\": {}}\n</tool_call>");
  const auto stop_logit = [&](std::string_view favourite) {
    const Logits logits = filter.mask(token_of(favourite), 5);
    return std::max(logits[kTinyTurnEnd], logits[kTinyEndOfText]);
  };
  CHECK(stop_logit("hall") == 5);
  CHECK(stop_logit("\n") == 0);
  CHECK(stop_logit(" ") == 0);

  Logits banned(TinyShape{}.vocabulary);
  banned[token_of("hall")] = 5;
  banned[kTinyTurnEnd] = banned[kTinyEndOfText] = sampling::kMaskedLogit / 2;
  filter.get().mask(banned);
  CHECK(std::max(banned[kTinyTurnEnd], banned[kTinyEndOfText]) < 0);
}

// ---- Through the C API ----

const thimble_config kWithTools = {.schema_bytes = 1 << 16};

struct Called {
  Reply reply;
  std::vector<Call> calls;
  bool cut = false;

  void add(const thimble_event& event) {
    reply.add(event);
    CHECK(add_deltas(calls, api::calls(event)));
    cut = event.call_count > 0 && api::calls(event).back().cut;
  }
  bool operator==(const Called&) const = default;
};

// With `cancel_in_call`, it cancels as soon as a call is open.
Called ask(thimble_session* session, const thimble_sampling& sampling,
           bool cancel_in_call = false) {
  thimble_session_reset(session);
  const Tokens prompt = random_tokens(5);
  must(thimble_prompt_tokens(session, prompt.data(), prompt.size()));
  must(thimble_generate(session, &sampling));
  Called called;
  auto event = api::defaults<thimble_event>();
  do {
    must(thimble_step(session, &event));
    called.add(event);
    if (cancel_in_call && !called.calls.empty() && !called.calls.back().whole)
      thimble_cancel(session);
  } while (event.state != THIMBLE_STATE_IDLE);
  return called;
}

thimble_sampling heated(uint64_t seed, uint32_t tokens = 250) {
  return sized_sampling({.max_tokens = tokens, .temperature = 1, .seed = seed});
}

// Makes a random model write these tokens, where it may.
struct Bias {
  Bias(std::initializer_list<std::pair<std::string_view, float>> pieces) {
    for (const auto& [piece, bias] : pieces) biases.push_back({token_of(piece), bias});
  }
  thimble_sampling on(thimble_sampling sampling) {
    sampling.scratch = scratch.data();
    sampling.scratch_bytes = sizeof scratch;
    sampling.logit_bias = biases.data();
    sampling.logit_bias_count = static_cast<uint32_t>(biases.size());
    return sampling;
  }

  std::vector<thimble_logit_bias> biases;
  std::array<uint64_t, 32> scratch{};
};

TEST_CASE("every call of a reply fits its tool or is cut, and drafts change nothing") {
  const Runner plain(calling_model(), kWithTools);
  const Runner drafting(calling_model(), {.schema_bytes = 1 << 16, .draft_tokens = 6});
  uint32_t finished = 0;
  uint64_t accepted_tokens = 0;
  for (int32_t preset = 0; preset < kPresets; ++preset) {
    const thimble_tools tools = tools_of(kHouseTools, preset, THIMBLE_TOOL_CHOICE_REQUIRED);
    must(thimble_set_tools(plain.session(), &tools, nullptr));
    CompiledTools compiled(tools);
    must(thimble_set_compiled_tools(drafting.session(), compiled.data(),
                                    compiled.report.schema_bytes));
    const Called called = ask(plain.session(), heated(preset));
    CHECK(ask(drafting.session(), heated(preset)) == called);
    accepted_tokens += drafting.statistics().accepted_tokens;

    CHECK(called.reply.text.empty());
    for (const Call& call : called.calls)
      CHECK_MESSAGE((call.whole ? fits_house(call) : called.cut), call.arguments);
    const bool whole = called.reply.finish == THIMBLE_FINISH_TOOL_CALLS;
    CHECK((whole ? !called.cut : called.reply.finish == THIMBLE_FINISH_LENGTH));
    finished += whole ? 1 : 0;
  }
  CHECK(finished >= 5);
  CHECK(accepted_tokens > 50);
  CHECK((plain.stayed_in_arena() && drafting.stayed_in_arena()));
}

TEST_CASE("a call that max_tokens or a cancel interrupts is reported as cut") {
  const Runner runner(calling_model(), kWithTools);
  thimble_tools tools = tools_of(kHouseTools, 0, THIMBLE_TOOL_CHOICE_NAMED);
  tools.name = "set";
  must(thimble_set_tools(runner.session(), &tools, nullptr));
  const Called whole = ask(runner.session(), heated(1));
  REQUIRE(whole.reply.finish == THIMBLE_FINISH_TOOL_CALLS);
  const auto tokens = static_cast<uint32_t>(whole.reply.tokens.size());
  CHECK(ask(runner.session(), heated(1, tokens)) == whole);

  const Called cancelled = ask(runner.session(), heated(1), true);
  CHECK(cancelled.reply.finish == THIMBLE_FINISH_CANCELLED);
  const Called cut =
      ask(runner.session(), heated(1, static_cast<uint32_t>(cancelled.reply.tokens.size())));
  CHECK(cut.reply.finish == THIMBLE_FINISH_LENGTH);
  CHECK((cut.cut && cancelled.cut));
  CHECK(cut.calls == cancelled.calls);
  CHECK(whole.calls.at(0).arguments.starts_with(cut.calls.at(0).arguments));
}

TEST_CASE("after an undo or a load, a reply starts outside any call") {
  const Runner runner(calling_model(), kWithTools);
  thimble_tools tools = tools_of(kHouseTools, THIMBLE_SYNTAX_GEMMA4, THIMBLE_TOOL_CHOICE_NAMED);
  tools.name = "set";
  must(thimble_set_tools(runner.session(), &tools, nullptr));
  const Tokens prompt = random_tokens(5);
  const Reply whole = runner.reply_to(prompt, heated(1));
  REQUIRE(whole.finish == THIMBLE_FINISH_TOOL_CALLS);
  const thimble_sampling brief = heated(1, static_cast<uint32_t>(whole.tokens.size()) / 2);

  CHECK(ask(runner.session(), brief).reply.finish == THIMBLE_FINISH_LENGTH);
  must(thimble_undo(runner.session()));
  CHECK(runner.reply_to(prompt, heated(1)) == whole);

  Flash flash;
  const thimble_storage storage = flash.storage();
  must(thimble_session_save(runner.session(), &storage));
  const Reply next = runner.reply_to(prompt, heated(2));
  CHECK(next.finish == THIMBLE_FINISH_TOOL_CALLS);
  ask(runner.session(), brief);
  must(thimble_session_load(runner.session(), &storage));
  CHECK(runner.reply_to(prompt, heated(2)) == next);
}

TEST_CASE("text that makes no call is as it is without tools, stop strings and all") {
  const Runner runner(calling_model(), kWithTools);
  Bias bias({{"<tool_call>", -99},
             {"a<tool_call>\n", -99},
             {"<tool_call>!", -99},
             {"_call", -99},
             {"<tool", 3},
             {" ", 3}});
  const char* stop = "ab";
  for (uint64_t seed = 0; seed < 6; ++seed) {
    thimble_sampling sampling = bias.on(heated(seed, 40));
    sampling.stop_strings = &stop;
    sampling.stop_string_count = seed % 2;
    const thimble_tools tools = tools_of(kHouseTools);
    must(thimble_set_tools(runner.session(), &tools, nullptr));
    const Called with_tools = ask(runner.session(), sampling);
    must(thimble_set_tools(runner.session(), nullptr, nullptr));
    CHECK(ask(runner.session(), sampling) == with_tools);
  }
}

TEST_CASE("a stop string does not cut a call") {
  const Runner runner(calling_model(), kWithTools);
  thimble_tools tools = tools_of(kHouseTools);
  tools.single_call = true;
  must(thimble_set_tools(runner.session(), &tools, nullptr));
  Bias bias({{"a<tool_call>\n", 99}});
  const std::array stops = {"\n", "name", "ax"};
  thimble_sampling sampling = bias.on(heated(1));
  sampling.stop_strings = stops.data();
  sampling.stop_string_count = stops.size();
  const Called called = ask(runner.session(), sampling);
  CHECK(called.reply.text == "a");
  CHECK(called.reply.finish == THIMBLE_FINISH_TOOL_CALLS);

  const std::string long_stop(129, 'x');
  const char* stop = long_stop.c_str();
  sampling.stop_strings = &stop;
  sampling.stop_string_count = 1;
  CHECK(thimble_generate(runner.session(), &sampling).code == THIMBLE_ERROR_LIMIT);
  tools.response_schema = "{}";
  tools.response_schema_bytes = 2;
  must(thimble_set_tools(runner.session(), &tools, nullptr));
  CHECK(thimble_generate(runner.session(), &sampling).code == THIMBLE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("a marker opens no call while the model reasons") {
  const Runner runner(calling_model(), kWithTools);
  const thimble_tools tools = tools_of(kHouseTools);
  must(thimble_set_tools(runner.session(), &tools, nullptr));
  const uint32_t marker = token_of("a<tool_call>\n");
  const uint32_t other = token_of("<think>");
  Bias bias({{"a<tool_call>\n", 99}});
  const auto text_with = [&](const uint32_t* opening) {
    thimble_sampling sampling = bias.on(heated(1, 2));
    sampling.schema_trigger = &other;
    sampling.trigger_opening = opening;
    return ask(runner.session(), sampling).reply.text;
  };
  CHECK(text_with(nullptr) == "a<tool_call>\na<tool_call>\n");
  CHECK(text_with(&marker) == "a<tool_call>\na<tool_call>\n");
  CHECK(text_with(&other) == "a");
}

TEST_CASE("tools are lifted by null, by a refusal, by a schema and by closing") {
  const Runner runner(calling_model(),
                      {.cache_tokens = 160, .store = true, .schema_bytes = 1 << 16});
  thimble_tools tools = tools_of(kHouseTools, 0, THIMBLE_TOOL_CHOICE_NAMED);
  tools.name = "stop";
  const auto calls = [](const Client& client) {
    return ask(client.get(), heated(1, 80)).reply.finish == THIMBLE_FINISH_TOOL_CALLS;
  };
  {
    const Client client(runner, "a");
    const auto set = [&](const thimble_tools* given) {
      return thimble_set_tools(client.get(), given, nullptr);
    };
    must(set(&tools));
    CHECK(calls(client));
    must(set(nullptr));
    CHECK(!calls(client));
    must(set(&tools));
    const thimble_tools none = tools_of("[]");
    CHECK(!api::ok(set(&none)));
    CHECK(!calls(client));
    must(set(&tools));
    must(thimble_constrain(client.get(), "{}", 2, nullptr));
    CHECK(!calls(client));
    must(set(&tools));
  }
  CHECK(!calls(Client(runner, "a")));
}

TEST_CASE("tools that a session cannot take are refused") {
  const thimble_tools tools = tools_of(kHouseTools);
  CompiledTools compiled(tools);
  const uint32_t bytes = compiled.report.schema_bytes;
  const auto codes = [&](const Runner& runner) {
    return std::pair{thimble_set_tools(runner.session(), &tools, nullptr).code,
                     thimble_set_compiled_tools(runner.session(), compiled.data(), bytes).code};
  };
  const auto both = [](int32_t code) { return std::pair{code, code}; };
  CHECK(codes(Runner(usual_model())) == both(THIMBLE_ERROR_WRONG_STATE));
  CHECK(codes(Runner(usual_model(), {.schema_bytes = bytes - 1})) == both(THIMBLE_ERROR_LIMIT));

  const Runner runner(usual_model(), {.schema_bytes = bytes});
  CHECK(codes(runner) == both(THIMBLE_OK));
  for (const size_t fewer : {8, 200})
    CHECK(thimble_set_compiled_tools(runner.session(), compiled.data(), fewer).code ==
          THIMBLE_ERROR_CORRUPT);
  compiled.data()[100] ^= 1U;
  CHECK(codes(runner).second == THIMBLE_ERROR_CORRUPT);

  const Tokens prompt = random_tokens(3);
  must(thimble_prompt_tokens(runner.session(), prompt.data(), prompt.size()));
  must(thimble_generate(runner.session(), nullptr));
  CHECK(codes(runner) == both(THIMBLE_ERROR_WRONG_STATE));
}

}  // namespace
}  // namespace thimble::testing
