#include "tools/cli/watch/subject.h"

#include <cctype>
#include <sstream>

#include "tools/host/values.h"

namespace thimble::host::cli {
namespace {

struct Cue {
  Subject subject;
  const char* phrases;  // With commas between them.
};

// The first that a question has decides.
constexpr std::array kCues = {
    // It compares the present with the past.
    Cue{Subject::stream,
        "the first,at first,first frame,beginning,earlier,before,previous,previously,since,change,"
        "changed,changes,different,so far,until now,up to now,ever"},
    // It names the present.
    Cue{Subject::latest,
        "now,latest,newest,current,currently,most recent,at the moment,at this moment,at present,"
        "this frame,last frame,last image,last picture,last photo,last scene,final frame,"
        "final image,final picture,at the end"},
    // It names the whole, or is in a past tense.
    Cue{Subject::stream,
        "video,clip,footage,recording,stream,sequence,frames,images,pictures,which frame,any frame,"
        "happened,happens,appeared,was,were,did,been,you seen,saw,came,went,had,ago,yesterday,"
        "last night,this morning,at any point,at some point,at any time,"
        "remember,recall,summary,summarize,summarise"},
    // It is in the present tense, or speaks of one picture.
    Cue{Subject::latest,
        "is,are,what s,who s,where s,there s,do,does,can,see,sees,shows,the view,"
        "this picture,this image,this photo,this scene,describe this,"
        "the frame,the image,the picture,the photo,the scene,in view,visible"}};

// In lower case, with one space before and after each.
std::string spaced_words(const std::string& text) {
  std::string words = " ";
  for (const char byte : replace_all(lowered(text), "’", "'") + ' ') {
    const auto code = static_cast<unsigned char>(byte);
    if (std::isalnum(code) != 0 || code >= 0x80) {
      words += byte;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words;
}

}  // namespace

Subject subject_of(const std::string& question) {
  const std::string words = spaced_words(question);
  for (const Cue& cue : kCues) {
    std::istringstream phrases(cue.phrases);
    for (std::string phrase; std::getline(phrases, phrase, ',');) {
      if (words.find(' ' + phrase + ' ') != words.npos) return cue.subject;
    }
  }
  return Subject::stream;
}

}  // namespace thimble::host::cli
