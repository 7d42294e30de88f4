// What a client may send. docs/reference/limits.md states each of these.
#pragma once

#include <cstdint>

#include "tools/host/json.h"

namespace thimble::host::serve {

constexpr uint64_t kMostHeadBytes = 32 << 10;
constexpr uint32_t kMostHeadLines = 128;
constexpr uint64_t kDefaultBodyBytes = 16 << 20;

constexpr JsonLimits kBodyLimits = {.nesting = 128, .values = 1 << 18, .members = 1024};
constexpr uint32_t kMostPictures = 64;
constexpr uint64_t kMostPixels = 1 << 25;  // Of all the pictures in a request.
constexpr uint32_t kMostCacheKeyBytes = 1024;
constexpr uint32_t kMostChoicesPerPrompt = 128;
constexpr uint32_t kMostChoices = 1024;  // For all the prompts in a request.

// A prompt's length is that of its text, and these for what else takes tokens. The default is about
// 128,000 tokens of English.
constexpr uint64_t kDefaultPromptBytes = 512 << 10;
constexpr uint32_t kBytesPerToken = 4;
constexpr uint32_t kBytesPerMessage = 16;
constexpr uint32_t kBytesPerPicture = 4 << 10;
// So much of what a template writes itself is not counted.
constexpr uint64_t kFreeTemplateBytes = 64 << 10;
constexpr uint64_t kFreeTemplateBytesPerMessage = 64;

// Connections beyond those that the queue and the active sessions account for.
constexpr uint32_t kSpareConnections = 64;

// What clients make the server hold outside the arena. Some is set aside, so that large requests
// cannot take it: for 100 connections, for the index of 100 chats, and for small requests.
constexpr uint64_t kDefaultRequestMemoryBytes = 64 << 20;
constexpr uint64_t kSetAsideBytes = 16 << 20;
constexpr uint64_t kSmallRequestsBytes = 4 << 20;

}  // namespace thimble::host::serve
