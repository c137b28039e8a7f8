// Loops over a length that is not a whole number of vectors, without touching memory past its end.
#if defined(OCTAVO_KERNELS_CPU_PARTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_PARTIAL_INL_H
#undef OCTAVO_KERNELS_CPU_PARTIAL_INL_H
#else
#define OCTAVO_KERNELS_CPU_PARTIAL_INL_H
#endif

#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A run of elements that fills a vector, or only its first lanes. A loop body takes either, so it
// is written once and the whole vectors pay nothing for the tail.
template <class D>
struct WholeVector {
  HWY_INLINE hn::Vec<D> Load(const hn::TFromD<D>* from) const { return hn::LoadU(D(), from); }
  HWY_INLINE void Store(hn::Vec<D> value, hn::TFromD<D>* to) const { hn::StoreU(value, D(), to); }
  // Puts `filler` in the lanes past the end.
  HWY_INLINE hn::Vec<D> Pad(hn::Vec<D> value, hn::Vec<D> /*filler*/) const { return value; }
  template <typename T>
  HWY_INLINE WholeVector<hn::Rebind<T, D>> As() const {
    return {};
  }
};

template <class D>
struct PartialVector {
  size_t lanes;

  HWY_INLINE hn::Vec<D> Load(const hn::TFromD<D>* from) const {
    return hn::LoadN(D(), from, lanes);
  }
  HWY_INLINE void Store(hn::Vec<D> value, hn::TFromD<D>* to) const {
    hn::StoreN(value, D(), to, lanes);
  }
  HWY_INLINE hn::Vec<D> Pad(hn::Vec<D> value, hn::Vec<D> filler) const {
    return hn::IfThenElse(hn::FirstN(D(), lanes), value, filler);
  }
  template <typename T>
  HWY_INLINE PartialVector<hn::Rebind<T, D>> As() const {
    return {lanes};
  }
};

// Calls body(offset, part) over [0, count).
template <class D, typename Body>
HWY_INLINE void ForEachPart(D d, int64_t count, const Body& body) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t offset = 0;
  for (; offset + lanes <= count; offset += lanes) body(offset, WholeVector<D>());
  if (offset < count) body(offset, PartialVector<D>{static_cast<size_t>(count - offset)});
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
