// What an epilogue can do on this back end. The host and NVRTC both compile this text.

constexpr int kMostActions = 8;

// Applied in order to the float32 sums. Each kAdd and kMultiply takes the epilogue's next input.
enum class Action : uint8_t { kAdd, kMultiply, kRelu };
