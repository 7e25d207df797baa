// Ranks in processes of their own, which meet in memory that they inherit.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "backends/cuda/runtime/check.h"
#include "opdev/backend/collectives.h"

namespace opzero::cuda {

class ForkedRank final : public collectives::Ranks {
 public:
  // The caller must not have used CUDA. Ranks take devices in turn.
  static void RunAll(int count, const std::function<void(ForkedRank&)>& body);

  int own() const override { return own_; }
  int count() const override { return count_; }
  int local_count() const override { return count_; }
  const std::string& interface() const override { return interface_name; }
  std::vector<std::string> Gather(const std::string& text) override;
  // Fails with "given up" once `gives_up` is set.
  void CheckOn(const collectives::Call& call, collectives::Clock::time_point start) const override;

  void Meet() { Gather(""); }

  template <typename T>
  T* Upload(const std::vector<T>& values) const {
    void* data = nullptr;
    Check(cudaMalloc(&data, values.size() * sizeof(T)), "cudaMalloc");
    Check(
        cudaMemcpyAsync(data, values.data(), values.size() * sizeof(T), cudaMemcpyDefault, stream),
        "cudaMemcpyAsync");
    return static_cast<T*>(data);
  }

  // Waits for `stream`.
  template <typename T>
  std::vector<T> Download(const T* data, size_t size) const {
    std::vector<T> values(size);
    Check(cudaMemcpyAsync(values.data(), data, size * sizeof(T), cudaMemcpyDefault, stream),
          "cudaMemcpyAsync");
    return values;
  }

  std::string interface_name = "lo";
  std::atomic<bool> gives_up = false;
  cudaStream_t stream = nullptr;

 private:
  struct Board;

  ForkedRank(int own, int count, Board& board) : own_(own), count_(count), board_(board) {}

  int own_, count_;
  Board& board_;
  int meetings_ = 0;
};

}  // namespace opzero::cuda
