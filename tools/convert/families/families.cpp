#include "tools/convert/families/families.h"

#include "tools/convert/families/gemma3.h"
#include "tools/convert/families/gemma4.h"
#include "tools/convert/families/granite.h"
#include "tools/convert/families/lfm.h"
#include "tools/convert/families/llama.h"
#include "tools/convert/families/phi3.h"
#include "tools/convert/families/qwen3_5.h"
#include "tools/convert/families/smollm3.h"

namespace thimble::convert {

const std::vector<Family>& all_families() {
  static const std::vector<Family> families = {
      llama(),   mistral(), qwen2(), qwen3(), qwen3_5(), granite(), granite4(),
      smollm3(), phi3(),    lfm2(),  lfm3(),  gemma3(),  gemma4(),
  };
  return families;
}

}  // namespace thimble::convert
