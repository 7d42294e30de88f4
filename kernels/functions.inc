// The functions of a kernel set, declared in whichever namespace includes this. kernels/kernels.h
// states their contracts.

void prepare_input(const float* row, const InputTransform& transform, const Input& input, uint32_t token,
                   float* workspace);
void multiply_fp32(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace);
void multiply_fp16(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace);
void multiply_int8(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace);
void multiply_int4(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace);

float dot(const float* a, const float* b, uint32_t count);
float maximum(const float* values, uint32_t count);
bool all_finite(const float* values, uint32_t count);
void blend(float* out, float keep, const float* values, float weight, uint32_t count);
void rescale(float* values, uint32_t count, float factor, const float* weights);
float exponentiate(float* values, uint32_t count, float shift, float scale);
void rotate(float* head, const float* rotation, uint32_t pairs);
void hadamard(float* values, uint32_t count);

void write_key(const PageMemory& memory, Page& page, uint32_t slot, const float* key);
void read_key(const PageMemory& memory, const Page& page, uint32_t slot, float* key);
void write_value(const PageMemory& memory, Page& page, uint32_t slot, const float* value);
void read_value(const PageMemory& memory, const Page& page, uint32_t slot, float* value);
void copy_value(const PageMemory& memory, const Page& from, uint32_t from_slot, Page& to,
                uint32_t to_slot);
void quantize_keys(const PageMemory& memory, const Page& from, Page& to);
void quantize_values(const PageMemory& memory, const Page& from, Page& to);

void prepare_query(const Queries& queries, uint32_t row, uint32_t channels, float scale);
void qk_product(const PageRun& pages, const Queries& queries, const Weights& logits);
void exponentiate_logits(const PageRun& pages, const Weights& logits, float* peaks, float* sums);
void pv_product(const PageRun& pages, const Weights& weights, float* out);
void accumulate_scores(const PageRun& pages, const Weights& weights, const float* factors,
                  uint32_t group, Reduction reduction);

void combine(Combine how, const float* before, const float* products, float* out, uint32_t count);
void soft_cap(float* values, uint32_t count, float cap);
void convolve(std::span<const float* const> inputs, const float* weights, size_t stride,
              const float* bias, float* out, uint32_t count);
void delta_rule(const DeltaRun& run, float* state, float* workspace);

uint64_t spin_multiply_adds(uint32_t rounds);
uint32_t sweep_tiles(const uint8_t* data, size_t tiles);

constexpr KernelSet gather_set(const char* name, float tokens_per_read) {
  return {name,
          tokens_per_read,
          prepare_input,
          {multiply_fp32, multiply_fp16, multiply_int8, multiply_int4},
          dot,
          maximum,
          all_finite,
          blend,
          rescale,
          exponentiate,
          rotate,
          hadamard,
          write_key,
          read_key,
          write_value,
          read_value,
          copy_value,
          quantize_keys,
          quantize_values,
          prepare_query,
          qk_product,
          exponentiate_logits,
          pv_product,
          accumulate_scores,
          kLlamaOnly ? nullptr : combine,
          kLlamaOnly ? nullptr : soft_cap,
          kLlamaOnly ? nullptr : convolve,
          kLlamaOnly ? nullptr : delta_rule,
          spin_multiply_adds,
          sweep_tiles};
}
