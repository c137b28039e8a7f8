// The oneDNN objects that every primitive needs. For use inside this folder only.
#pragma once

#include <dnnl.hpp>

namespace octavo::onednn {

const dnnl::engine& Engine();

// The calling thread's own stream.
dnnl::stream& Stream();

// Attributes that leave the scratchpad to the caller. With oneDNN's own, a primitive may run only
// on the thread that made it.
dnnl::primitive_attr SharedAttributes();

// Copies between two layouts of one tensor.
void Reorder(const dnnl::memory::desc& from, const void* source, const dnnl::memory::desc& to,
             void* destination);

}  // namespace octavo::onednn
