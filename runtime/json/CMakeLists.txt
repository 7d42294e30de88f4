target_sources(
  thimble
  PRIVATE automaton.cpp
          compiler.cpp
          constraint.cpp
          decimal.cpp
          keywords.cpp
          linker.cpp
          numeral.cpp
          pointer.cpp
          value.cpp)
