target_sources(
  thimble
  PRIVATE candidates.cpp
          normalizer.cpp
          prompt_reader.cpp
          prompt_script.cpp
          reply_stream.cpp
          sampler.cpp
          splitter.cpp
          tokenizer.cpp
          trimmer.cpp
          utf8.cpp
          word_merger.cpp)
