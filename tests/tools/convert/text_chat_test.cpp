#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/support/text_model.h"
#include "tools/convert/text/chat_formats.h"
#include "tools/convert/text/chat_template.h"

namespace thimble::testing {
namespace {

const std::string kPlainChatml =
    R"({% for message in messages %}{{'<|im_start|>' + message['role'] + '\n' + )"
    R"(message['content'] + '<|im_end|>' + '\n'}}{% endfor %})"
    R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

std::unique_ptr<schema::ChatFormatT> recognize(const std::string& source) {
  const auto style = convert::recognize_template(source, "<s>", "<|im_end|>").style;
  if (!style) return nullptr;
  return convert::make_chat_format(
      *style, {{"<|im_start|>", 1}, {"<|im_end|>", 2}, {"<s>", 3}, {"<|im", 4}});
}

// Control token 1 shows as [1].
std::string show(const std::vector<uint32_t>& symbols) {
  std::string shown;
  for (const uint32_t symbol : symbols) {
    shown += symbol < kFirstTemplateToken
                 ? std::string(1, static_cast<char>(symbol))
                 : "[" + std::to_string(symbol - kFirstTemplateToken) + "]";
  }
  return shown;
}

std::string changed(std::string source, std::string_view from, std::string_view to) {
  return source.replace(source.find(from), from.size(), to);
}

TEST_CASE("plain ChatML is recognised") {
  const auto chat = recognize(kPlainChatml);
  REQUIRE(chat);
  CHECK(chat->name == "chatml");
  CHECK(chat->stream_opening.empty());
  CHECK(chat->default_system_turn.empty());
  CHECK(show(chat->system->opening) == "[1]system\n");
  CHECK(show(chat->user->opening) == "[1]user\n");
  CHECK(show(chat->assistant->closing) == "[2]\n");
  CHECK(show(chat->reply_opening) == "[1]assistant\n");
}

TEST_CASE("a template may be spelled in many ways") {
  const auto chat = recognize(
      "{# It's ChatML. #}\r\n"
      "{% if not add_generation_prompt is defined %}\r\n"
      "  {% set add_generation_prompt = false %}\r\n"
      "{% endif %}\r\n"
      "{{- bos_token -}}\r\n"
      "{%- if messages[0][\"role\"] != \"system\" %}\r\n"
      "    {{- '<|im_start|>system\\nIt\\'s 1 + {1}, é.<|im_end|>\\n' }}\r\n"
      "{%- endif %}\r\n"
      "{% for message in messages %}\r\n"
      "<|im_start|>{{ message.role }}\r\n"
      "{{ message.content ~ eos_token }}\r\n"
      "{% endfor %}\r\n"
      "{% if add_generation_prompt %}\r\n"
      "<|im_start|>assistant\r\n"
      "{% endif %}\r\n");
  REQUIRE(chat);
  CHECK(show(chat->stream_opening) == "[3]");
  CHECK(show(chat->default_system_turn) == "[1]system\nIt's 1 + {1}, é.[2]\n");
}

TEST_CASE("a template that does anything else is not taken for ChatML") {
  for (const std::string& source :
       {changed(kPlainChatml, "['content']", "['content'] | upper"),
        changed(kPlainChatml, "in messages", "in messages[-3:]"),
        changed(kPlainChatml, "'<|im_end|>' + '\\n'", "'<|im_end|>'"),
        changed(kPlainChatml, "assistant\\n", "assistant\\nSure, "),
        changed(kPlainChatml, "in messages", "in messages[1:]"),
        changed(kPlainChatml, "message['content']", "'{{message.content}}'"),
        "{{ strftime_now('%Y') }}" + kPlainChatml, kPlainChatml + "{{ eos_token }}"}) {
    CAPTURE(source);
    CHECK(!recognize(source));
  }
  for (size_t bytes = 0; bytes < kPlainChatml.size(); ++bytes) {
    CHECK(!recognize(kPlainChatml.substr(0, bytes)));
  }
}

TEST_CASE("trimming and thoughts are found out") {
  CHECK(!recognize(kPlainChatml)->user->trims_end);
  const auto trimming = recognize(changed(kPlainChatml, "['content']", ".content.rstrip()"));
  REQUIRE(trimming);
  CHECK((trimming->user->trims_end && !trimming->user->trims_start));
  const auto thinking = recognize(changed(kPlainChatml, "assistant\\n", "assistant\\n<think>\\n"));
  REQUIRE(thinking);
  CHECK(show(thinking->reply_opening) == "[1]assistant\n<think>\n");
}

TEST_CASE("a template that cannot be rendered is only unknown") {
  for (const auto& [source, obstacle] : std::initializer_list<std::pair<std::string, const char*>>{
           {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses"},
           {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", "work"},
           {"{% include 'other' %}", "'include'"}}) {
    CAPTURE(source);
    CHECK(convert::recognize_template(source, "", "").obstacle.find(obstacle) != std::string::npos);
  }
}

TEST_CASE("a named chat format takes its details from a template only if that has the format") {
  TextFiles files;
  files.add_token("<s>", true);
  files.add_bos("<s>");
  files.chat_format = "chatml";
  CHECK(!files.import().chat->default_system_turn.empty());
  files.chat_format = "none";
  CHECK(!files.import().chat);
  for (const char* name : {"llama2", "llama3", "mistral", "zephyr"}) {
    files.chat_format = name;
    const schema::ModelT model = files.import();
    CHECK(model.chat->name == name);
    const std::string opening = show(model.chat->stream_opening) + show(model.chat->user->opening);
    CHECK(opening.rfind("[295]") == 0);
  }
}

TEST_CASE("the newer families' formats are recognised") {
  const auto headed = [](const char* before, const char* after, const char* closing,
                         const char* replier) {
    return fmt::format(
        "{{% for m in messages %}}{0}{{{{ m.role | replace('assistant', '{3}') }}}}{1}"
        "{{{{ m.content | trim + '{2}' }}}}{{% endfor %}}{{{{ '{0}{3}{1}' }}}}",
        before, after, closing, replier);
  };
  const std::string gemma3 =
      "{{ bos_token }}{% set lead = messages[0].role == 'system' %}"
      "{% for m in (messages[1:] if lead else messages) %}"
      "{{ '<start_of_turn>' + m.role | replace('assistant', 'model') + '\n' }}"
      "{{ messages[0].content + '\n\n' if lead and loop.first }}"
      "{{ m.content | trim + '<end_of_turn>\n' }}{% endfor %}{{ '<start_of_turn>model\n' }}";
  for (const auto& [name, source] : std::initializer_list<std::pair<std::string, std::string>>{
           {"granite",
            headed("<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n", "assistant")},
           {"phi3", headed("<|", "|>\n", "<|end|>\n", "assistant")},
           {"phi4", headed("<|", "|>", "<|end|>", "assistant")},
           {"gemma3", gemma3},
           {"gemma4", headed("<|turn>", "\n", "<turn|>\n", "model") + "<|channel><channel|>"}}) {
    CAPTURE(source);
    const auto chat = recognize(source);
    REQUIRE(chat);
    CHECK(chat->name == name);
  }
}

TEST_CASE("an empty thought before each earlier reply is found out") {
  const auto chat = recognize(
      changed(kPlainChatml, "message['content']",
              "('<think></think>' if message.role == 'assistant' else '') + message.content"));
  REQUIRE(chat);
  CHECK(show(chat->assistant->opening) == "[1]assistant\n<think></think>");
}

TEST_CASE("a template that needs a clock gets a fixed date in its tables") {
  TextFiles files;
  files.config["chat_template"] =
      "<|im_start|>system\n{{ strftime_now('%d %B %Y') }}. "
      "{{ (messages[0].content if messages[0].role == 'system' else 'Help.') + '\n\n' }}" +
      changed(kPlainChatml, "in messages", "in messages if message.role != 'system'");
  const schema::ModelT model = files.import();
  REQUIRE(model.chat);
  CHECK(model.chat->name == "smollm3");
  CHECK(show(model.chat->default_system_turn) == "[1]system\n01 January 2026. Help.\n\n");
}

TEST_CASE("SmolVLM's template is recognised, in each of its releases") {
  const std::string first =
      "<|im_start|>{% for message in messages %}{{message['role'] | capitalize}}"
      "{% if message['content'][0]['type'] == 'image' %}{{':'}}{% else %}{{': '}}{% endif %}"
      "{% for line in message['content'] %}{% if line['type'] == 'text' %}{{line['text']}}"
      "{% elif line['type'] == 'image' %}{{ '<image>' }}{% endif %}{% endfor %}"
      "<end_of_utterance>\n{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}";
  const std::string with_video =
      changed(first, "'<image>' }}", "'<image>' }}{% elif line['type'] == 'video' %}<video>");
  const std::string with_strings =
      changed(changed(with_video, "<end_of", "{% endif %}<end_of"), "capitalize}}",
              "capitalize}}{% if message.content is string %}{{': ' + message.content}}{% else %}");
  for (const std::string& source : {first, with_video, with_strings}) {
    const auto chat = recognize(source);
    REQUIRE(chat);
    CHECK(show(chat->stream_opening) == "[1]");
    CHECK(show(chat->system->opening) == "System: ");
    CHECK(show(chat->user->opening) == "User: ");
    CHECK(show(chat->user->picture_opening) == "User:");
    CHECK(show(chat->user->closing) == "<end_of_utterance>\n");
    CHECK(show(chat->reply_opening) + " " == show(chat->assistant->opening));
    CHECK(!recognize(changed(source, "'Assistant:'", "'Assistant: '")));
    CHECK(!recognize(changed(source, " | capitalize", "")));
  }
}

TEST_CASE("the template is found wherever transformers keeps it") {
  TextFiles files;
  CHECK(show(files.import().chat->default_system_turn) == "[1]system\nBe brief.[2]\n");
  SUBCASE("only in chat_template.jinja") {
    files.config.erase("chat_template");
    files.others["chat_template.jinja"] = kPlainChatml + "\n";
  }
  SUBCASE("in both, where the file wins") { files.others["chat_template.jinja"] = kPlainChatml; }
  SUBCASE("in chat_template.json, which wins too") {
    files.others["chat_template.json"] = nlohmann::json{{"chat_template", kPlainChatml}}.dump();
  }
  SUBCASE("in a list") {
    files.config["chat_template"] = {{{"name", "tool_use"}, {"template", "?"}},
                                     {{"name", "default"}, {"template", kPlainChatml}}};
  }
  const schema::ModelT model = files.import();
  REQUIRE(model.chat);
  CHECK(model.chat->default_system_turn.empty());
}

TEST_CASE("a model with an unknown template converts without a chat format") {
  TextFiles files;
  files.config["chat_template"] = "{% for m in messages %}[INST] {{ m.content }}{% endfor %}";
  const schema::ModelT model = files.import();
  CHECK(model.tokenizer);
  CHECK(!model.chat);
}

}  // namespace
}  // namespace thimble::testing
