#include "tools/chat/call_syntax.h"

namespace thimble::host::chat {
namespace {

std::string owned(const char* text) { return text != nullptr ? text : ""; }

void write_value(const Json& value, bool python, std::string& out) {
  if (python && (value.is_boolean() || value.is_null())) {
    out += value.is_null() ? "None" : value == true ? "True" : "False";
  } else if (value.is_primitive()) {
    out += to_text(value);
  } else {
    out += value.is_array() ? '[' : '{';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) out += ", ";
      if (value.is_object()) out += to_text(item.key()) + ": ";
      write_value(*item, python, out);
    }
    out += value.is_array() ? ']' : '}';
  }
}

std::string write_object(const Json& arguments, bool python) {
  if (!python) return to_spaced_text(arguments);
  std::string out;
  for (auto item = arguments.begin(); item != arguments.end(); ++item) {
    out += (out.empty() ? "" : ", ") + item.key() + '=';
    write_value(*item, python, out);
  }
  return '(' + out + ')';
}

std::string write_arguments(const Json& given, bool python) {
  if (!given.is_string()) return write_object(given.is_object() ? given : Json::object(), python);
  const auto& text = given.get_ref<const std::string&>();
  const Json parsed = parse_call_arguments(text);
  return parsed.is_object() ? write_object(parsed, python) : text;
}

}  // namespace

std::string to_spaced_text(const Json& value) {
  std::string text;
  write_value(value, /*python=*/false, text);
  return text;
}

CallSyntax CallSyntax::preset(thimble_syntax_preset preset) {
  const thimble_call_syntax& known = *thimble_preset_syntax(preset);
  return {known.dialect,           owned(known.marker),  owned(known.before_name),
          owned(known.after_name), owned(known.between), owned(known.closing),
          owned(known.quote),      known.marker_leads};
}

thimble_call_syntax CallSyntax::borrow() const {
  return {.struct_size = sizeof(thimble_call_syntax),
          .dialect = dialect,
          .marker = marker.c_str(),
          .before_name = before_name.c_str(),
          .after_name = after_name.c_str(),
          .between = between.c_str(),
          .closing = closing.c_str(),
          .quote = quote.c_str(),
          .marker_leads = marker_leads};
}

void CallSyntax::write(const Json& calls, Origin origin, Rendering& out) const {
  // The templates of the other dialects write calls themselves, unless they fail on the chat.
  const bool python = dialect == THIMBLE_DIALECT_PYTHON;
  if (!python && dialect != THIMBLE_DIALECT_JSON) return plain().write(calls, origin, out);

  const std::string opening = marker + before_name;
  const std::string joint = takes_several() ? between : closing + '\n' + opening;
  for (const Json& call : calls) {
    const Json& function = member(call, "function");
    append(out, &call == &calls.front() ? opening : joint, Origin::source);
    append(out, member(function, "name").get_ref<const std::string&>(), origin);
    append(out, after_name, Origin::source);
    append(out, write_arguments(member(function, "arguments"), python), origin);
  }
  append(out, closing, Origin::source);
}

size_t CallSyntax::end_of_calls(std::string_view text, size_t within) const {
  const std::string_view bracket = dialect == THIMBLE_DIALECT_PYTHON ? ")"
                                   : dialect == THIMBLE_DIALECT_TAGS ? "</function>"
                                                                     : "}";
  for (const std::string_view next : {bracket, std::string_view(closing)}) {
    within = text.find(next, within);
    if (within == text.npos) break;
    within += next.size();
  }
  return within;
}

}  // namespace thimble::host::chat
