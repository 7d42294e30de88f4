#include "runtime/sampling/json_schema/formats.h"

#include <algorithm>
#include <span>

namespace thimble::json_schema {
namespace {

// Each keeps to what the usual readers all accept, which is less than its RFC allows.
constexpr std::string_view kEmail =
    R"(^(?!.*\.(test|local|localhost|invalid|onion|arpa)$)[\w%+'-]+(\.[\w%+'-]+)*@(~l\.)+[a-z]{2,}$)";
constexpr std::string_view kHostname = "^~n$";
constexpr std::string_view kUri = "^(?!file://[^/])~u$";
constexpr std::string_view kUriReference =
    R"(^(?!file://[^/])(~u|(([\w.-]|%~x~x)+|/~p+)?(/~p+)*/?~q)$)";

// No part of a name can then be longer than its limit.
constexpr uint32_t kNameCharacters = 63;

constexpr auto kFormats = std::to_array<Format>({
    {"date", "^~d$"},
    {"time", "^~s~z$"},
    {"date-time", "^~dT~s~z$"},
    {"duration", "^(?!P$|.*T$)P(~cW|(~cY)?(~cM)?(~cD)?(T(~cH)?(~cM)?(~c(\\.\\d{1,6})?S)?)?)$"},
    {"uuid", "^~x{8}(-~x{4}){3}-~x{12}$"},
    {"uuid4", "^~x{8}-~x{4}-4~x{3}-[89abAB]~x{3}-~x{12}$"},
    {"email", kEmail, kNameCharacters + 2},
    {"idn-email", kEmail, kNameCharacters + 2},
    {"hostname", kHostname, kNameCharacters},
    {"idn-hostname", kHostname, kNameCharacters},
    {"ipv4", "^~4$"},
    {"ipv6",
     "^((~g:){7}~g|::(~g(:~g){0,6})?|~g::(~g(:~g){0,5})?|(~g:){2}:(~g(:~g){0,4})?|"
     "(~g:){3}:(~g(:~g){0,3})?|(~g:){4}:(~g(:~g){0,2})?|(~g:){5}:(~g(:~g)?)?|(~g:){6}:(~g)?|"
     "(~g:){7}:)$"},
    {"uri", kUri},
    {"iri", kUri},
    {"uri-reference", kUriReference},
    {"iri-reference", kUriReference},
    {"uri-template", R"(^([\w.:/?#@!$&()*+,;=-]|\{[+#./;?&]?\w+(,\w+)*\})*$)"},
    {"json-pointer", "^~j$"},
    {"relative-json-pointer", "^(0|[1-9][1-9]?0?)(#|~j)$"},
    {"regex", R"(^\^?(~r(\|~r)*)?\$?$)"},
});

constexpr std::string_view kLenientEmail = R"(^[^\s@]+@[^\s@]+$)";
constexpr std::string_view kLenientUri = R"(^[a-zA-Z][a-zA-Z\d+.-]*:\S+$)";
constexpr auto kLenientFormats = std::to_array<Format>({
    {"time", "^~s~z?$"},
    {"date-time", "^~dT~s~z?$"},
    {"duration", R"(^-?P[\dYMWDTHS.]+$)"},
    {"email", kLenientEmail},
    {"idn-email", kLenientEmail},
    {"hostname", R"(^[\w.-]+$)"},
    {"idn-hostname", R"(^\S+$)"},
    {"uri", kLenientUri},
    {"iri", kLenientUri},
    {"uri-reference", R"(^\S*$)"},
    {"iri-reference", R"(^\S*$)"},
    {"uri-template", R"(^\S*$)"},
    {"regex", ""},
});

const Format* find_among(std::span<const Format> formats, Value name) {
  const auto found = std::ranges::find_if(
      formats, [name](const Format& format) { return string_is(name, format.name); });
  return found == formats.end() ? nullptr : &*found;
}

}  // namespace

const Format* find_format(Value name, bool lenient) {
  if (!name.starts_with('"')) return nullptr;
  const Format* wider = lenient ? find_among(kLenientFormats, name) : nullptr;
  return wider != nullptr ? wider : find_among(kFormats, name);
}

std::string_view format_part(char letter) {
  switch (letter) {
    case 'c': return R"(\d{1,5})";
    case 'd':
      return R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
             R"((0[13578]|1[02])-31)|([1-9]\d(0[48]|~y)|~y00)-02-29))";
    case 'y': return "([2468][048]|[13579][26])";  // Two digits that make a multiple of four.
    case 's': return R"(~m:[0-5]\d(\.\d{1,6})?)";
    case 'z': return "(Z|[+-]~m)";
    case 'm': return R"(([01]\d|2[0-3]):[0-5]\d)";
    case 'x': return R"([\da-fA-F])";
    case 'g': return "~x{1,4}";
    case '4': return R"((~o\.){3}~o)";
    case 'o': return R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    case 'l': return R"([a-zA-Z\d]+(-[a-zA-Z\d]+)*)";
    case 'n': return R"((~l\.)*[a-zA-Z](-?[a-zA-Z\d])*)";
    // Browsers read the hosts of http, ws, ftp and file more strictly than those of other schemes.
    case 'u':
      return R"(([a-z]~k://~i(~n|~4)~e~a|file:///~p*~a|[a-egi-vx-z]~k:(//(~i[\w.-]+~e)?~a|~p+~a))~q)";
    case 'k': return R"([a-z\d+.-]*)";
    case 'i': return R"(([\w.:-]+@)?)";
    case 'e': return R"((:([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}))?)";
    case 'a': return "(/~p*)*";
    case 'p': return R"(([\w.\x7e!$&'()*+,;=:@-]|%~x~x))";
    case 'q': return R"((\?(~p|[/?])*)?(#(~p|[/?])*)?)";
    case 'j': return R"((/([^/\x7e]|\x7e[01])*)*)";
    default: return R"((([\w .,:@/-]|\\[dws.]|\[(a-z|A-Z|0-9|[_.])+\])([*+?]|\{[1-9]\})?)+)";
  }
}

}  // namespace thimble::json_schema
