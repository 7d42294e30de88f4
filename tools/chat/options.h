// The flags that shape a chat's prompt.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/chat/composer.h"
#include "tools/host/flags/command_line.h"

namespace thimble::host::chat {

// Of every command that chats.
struct TemplateOptions {
  Json arguments = Json::object();
  bool shows_special_tokens = false;

  void declare(CommandLine& line);
  void declare_special(CommandLine& line);  // For one that replies.

  // Refuses arguments if there is no template, and says which of them the template never reads.
  void check_against(const Composer& composer) const;
};

// Throws a Failure for a name that only the chat itself can set.
void check_argument_name(std::string_view name);

// Of the commands that read a whole chat from files.
struct ChatFileOptions {
  std::string messages_path;
  std::string tools_path;
  bool continues_message = false;
  bool verbatim = false;  // As in a Conversation.
  std::optional<std::string> tool_choice;
  bool single_call = false;
  std::vector<std::string> results;  // They stand for a file of messages.

  void declare(CommandLine& line);
  void declare_calls(CommandLine& line);  // For one that replies.
};

// What those files hold.
class ChatFile {
 public:
  ChatFile(const ChatFileOptions& options, const Composer& composer, bool no_tiles,
           PictureLoader& loader);

  // It points into this and the options.
  Conversation conversation(const TemplateOptions& options) const;

  std::vector<Message> messages;
  ToolUse tools;

 private:
  const ChatFileOptions& options_;
  Json objects_;  // The messages point into it.
};

}  // namespace thimble::host::chat
