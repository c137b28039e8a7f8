#include "kernels/onednn/runtime.h"

namespace octavo::onednn {

const dnnl::engine& Engine() {
  // Never destroyed: other threads' streams may outlive static destructors.
  static const auto* const engine = [] {
    // Plans hold their own primitives, so the cache only has to serve look-alike layers.
    dnnl::set_primitive_cache_capacity(128);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *engine;
}

dnnl::stream& Stream() {
  thread_local dnnl::stream stream(Engine());
  return stream;
}

dnnl::primitive_attr SharedAttributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void Reorder(const dnnl::memory::desc& from, const void* source, const dnnl::memory::desc& to,
             void* destination) {
  const dnnl::reorder::primitive_desc descriptor(Engine(), from, Engine(), to, SharedAttributes());
  dnnl::reorder(descriptor)
      .execute(Stream(),
               {{DNNL_ARG_FROM, dnnl::memory(from, Engine(), const_cast<void*>(source))},
                {DNNL_ARG_TO, dnnl::memory(to, Engine(), destination)},
                {DNNL_ARG_SCRATCHPAD, dnnl::memory(descriptor.scratchpad_desc(), Engine())}});
}

}  // namespace octavo::onednn
