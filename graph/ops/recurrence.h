// The part of a recurrent layer that must go step by step, in one direction. The input's share of
// every gate is computed beforehand, by an ordinary product over all steps.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "graph/op.h"
#include "kernels/cpu/activation.h"

namespace octavo {

struct GateFunction {
  cpu::Activation function = cpu::Activation::kTanh;
  float alpha = 0;
  float beta = 0;
};

struct Recurrence {
  enum class Cell : uint8_t {
    kRnn,
    kLstm,
    // The reset gate scales the state, which then needs a second product.
    kGru,
    // It scales the result of the product: ONNX's linear_before_reset.
    kLinearGru,
  };

  // All but the first two are optional. Gates are in ONNX's order.
  enum Input : uint8_t {
    kInputGates,        // [step, batch, gate * hidden]
    kStateWeights,      // [hidden, gate * hidden], for kGru without the last gate; may be 8-bit
    kStateBias,         // one for each of their columns
    kCandidateWeights,  // [hidden, hidden]: the last gate of kGru
    kCandidateBias,     // [hidden]
    kLengths,           // int32 [batch]
    kFirstHidden,       // [batch, hidden]
    kFirstCell,         // [batch, hidden]
    kPeepholes,         // [3 * hidden]
    kStateScale,        // of 8-bit weights; one, or one per column
    kStateZeroPoint,    // the same
    kInputCount,
  };

  Cell cell = Cell::kRnn;
  bool reverse = false;
  // ONNX's f, g and h, as far as the cell has them.
  std::array<GateFunction, 3> functions;
  // Bounds what each gate's function is given.
  std::optional<float> clip;
  // An LSTM's forget gate is one minus its input gate.
  bool couples_gates = false;
  // What the model states, to check the weights against.
  std::optional<int64_t> hidden_size;

  int64_t gates() const { return cell == Cell::kRnn ? 1 : cell == Cell::kLstm ? 4 : 3; }
  size_t outputs() const { return cell == Cell::kLstm ? 3 : 2; }
};

// Gives the hidden states [step, batch, hidden], the last one [batch, hidden], and an LSTM's last
// cell state. Steps past an entry's length are zeros, as are the last states of an empty entry.
// With 8-bit weights the hidden state is quantized at each step, over the request's whole batch.
OpPtr MakeRecurrence(const Recurrence& recurrence);

}  // namespace octavo
