// Questions about an endless stream, of frames or of lines.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/chat/composer.h"
#include "tools/host/files/output_file.h"
#include "tools/host/json.h"
#include "tools/host/model/model.h"
#include "tools/host/model/reply_options.h"

namespace thimble::host::cli {

struct QuestionOptions {
  std::vector<std::string> asked;
  uint64_t every = 0;  // Frames or lines. Zero turns it off.
  ReplyOptions reply;
  std::string dump_path;
  std::string answer_ids_path;

  // All but the reply's flags.
  void declare(CommandLine& line, ModelOptions& model, const char* every_help);
};

// So that a question of this many tokens is held whole while it is answered.
void make_room_for_question(ModelOptions& model, size_t tokens);

// Answers them on standard output.
class Questions {
 public:
  // Queues a question in the model's session, in a temporary fork.
  using Pose = std::function<chat::ReplyStyle(const std::string& question)>;

  // Opens the options' files, so that a bad one wastes no work.
  Questions(Model& model, const QuestionOptions& options, bool json);

  // `place` says how far the stream has come, and joins the answer's JSON.
  void answer(const std::string& question, const Pose& pose, const Json& place);
  void finish();
  bool any_cut_json() const { return cut_json_; }

 private:
  std::vector<uint32_t> take_given_answer();
  double score(std::span<const uint32_t> answer);

  Model& model_;
  QuestionOptions options_;
  bool json_;
  bool cut_json_ = false;
  std::optional<OutputFile> dump_;
  std::deque<std::vector<uint32_t>> given_answers_;
};

}  // namespace thimble::host::cli
