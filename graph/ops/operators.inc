// Every operator that a model may use: OPERATOR(domain, type, least inputs, most inputs, limits).
// Its lowering is `absl::Status Lower<type>(Lowering&)`, defined beside the op.
// clang-format off

// Quantization and integer products

// Float products, pooling, normalization and resizing
OPERATOR(kOnnx, Transpose, 1, 1, "")

// Elementwise, shapes, indexing and reductions

