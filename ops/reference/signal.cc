// The fast Fourier transform, in float64. A length that is no power of two becomes a convolution
// of one that is, by Bluestein's identity 2jk = j² + k² - (k - j)².

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

using Complex = std::complex<double>;

// Without the standard operator's slow recovery of infinities.
Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// exp(-i pi numerator / denominator).
Complex Phase(int64_t numerator, int64_t denominator) {
  return std::polar(
      1.0, -std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

// Forward transforms of one length. Its tables lie in the caller's memory.
class Fft {
 public:
  static int64_t PaddedLength(int64_t length) {
    const auto n = static_cast<uint64_t>(length);
    return static_cast<int64_t>(std::has_single_bit(n) ? n : std::bit_ceil(2 * n - 1));
  }
  static int64_t MemoryNeeded(int64_t length) { return 4 * PaddedLength(length) + length; }

  Fft(int64_t length, Complex* memory)
      : length_(length),
        padded_(PaddedLength(length)),
        signal_(memory),
        spare_(signal_ + padded_),
        roots_(spare_ + padded_),
        filter_(roots_ + padded_),
        chirp_(filter_ + padded_) {
    for (int64_t k = 0; k < padded_ / 2; ++k) roots_[k] = Phase(2 * k, padded_);
    if (padded_ == length_) return;
    std::fill_n(filter_, padded_, 0);
    for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
      chirp_[k] = Phase(square, length_);
      filter_[k] = std::conj(chirp_[k]) / static_cast<double>(padded_);
      filter_[(padded_ - k) % padded_] = filter_[k];
    }
    TransformPadded(filter_);
  }

  // What `Transform` reads and writes.
  Complex* signal() const { return signal_; }

  void Transform() {
    if (padded_ == length_) return TransformPadded(signal_);
    std::transform(signal_, signal_ + length_, chirp_, signal_, Times);
    std::fill(signal_ + length_, signal_ + padded_, 0);
    TransformPadded(signal_);
    // Conjugating before and after a transform inverts it.
    for (int64_t k = 0; k < padded_; ++k) signal_[k] = std::conj(Times(signal_[k], filter_[k]));
    TransformPadded(signal_);
    for (int64_t k = 0; k < length_; ++k) signal_[k] = Times(std::conj(signal_[k]), chirp_[k]);
  }

 private:
  // Stockham's form of radix 2, which goes between two buffers and needs no reordering.
  void TransformPadded(Complex*& x) {
    const int64_t half = padded_ / 2;
    for (int64_t run = 1; run <= half; run *= 2) {
      for (int64_t first = 0; first < half; first += run) {
        const Complex root = roots_[first];
        for (int64_t i = first; i < first + run; ++i) {
          const Complex a = x[i];
          const Complex b = x[i + half];
          spare_[first + i] = a + b;
          spare_[first + i + run] = Times(a - b, root);
        }
      }
      std::swap(x, spare_);
    }
  }

  int64_t length_, padded_;
  Complex *signal_, *spare_, *roots_, *filter_, *chirp_;
};

std::unique_ptr<Kernel> CreateFft(const OpContext& op) {
  const int64_t length = op.shape(0)[op.type(0).rank() - 2];
  const int64_t numbers = op.type(0).elements();
  const bool inverse = op.attrs.Int("inverse") != 0;
  const View<double> view(op.type(0));
  const int64_t scratch_bytes = Fft::MemoryNeeded(length) * int64_t{sizeof(Complex)};
  return MakeKernel({.scratch_bytes = scratch_bytes}, [=](const KernelArgs& args) {
    Fft fft(length, static_cast<Complex*>(args.scratch));
    for (int64_t first = 0; first < numbers; first += 2 * length) {
      view.Read(args.input(0), first, 2 * length, reinterpret_cast<double*>(fft.signal()));
      fft.Transform();
      Complex* spectrum = fft.signal();
      if (inverse) {
        std::reverse(spectrum + 1, spectrum + length);
        for (int64_t k = 0; k < length; ++k) spectrum[k] /= static_cast<double>(length);
      }
      view.Write(args.output(), first, 2 * length, reinterpret_cast<const double*>(spectrum));
    }
  });
}

}  // namespace

void RegisterSignalKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.Fft", CreateFft});
}

}  // namespace plait::reference
