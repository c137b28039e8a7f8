package octavo

import (
	"encoding/binary"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// DataType is an element type, by its name in the Open Inference Protocol.
type DataType string

// The element types. Operators take only Float32 and the integers up to Int32.
const (
	Bool     DataType = "BOOL"
	Int8     DataType = "INT8"
	Int16    DataType = "INT16"
	Int32    DataType = "INT32"
	Int64    DataType = "INT64"
	Uint8    DataType = "UINT8"
	Uint16   DataType = "UINT16"
	Uint32   DataType = "UINT32"
	Uint64   DataType = "UINT64"
	Float16  DataType = "FP16"
	Float32  DataType = "FP32"
	Float64  DataType = "FP64"
	Bfloat16 DataType = "BF16"
)

// Element is a Go type that a tensor can hold. Float16 and Bfloat16 have none, and travel as Tensor.Data.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Tensor is a dense tensor. Data is row-major and little-endian.
type Tensor struct {
	Type  DataType
	Shape []int64
	Data  []byte
}

// NewTensor copies values into a tensor, which is a vector if no shape is given. The server refuses
// a shape that does not hold as many values.
func NewTensor[T Element](values []T, shape ...int64) Tensor {
	if len(shape) == 0 {
		shape = []int64{int64(len(values))}
	}
	// Encoding fails only for types outside Element.
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return Tensor{typeOf[T](), shape, data}
}

// Scalar makes a tensor of rank 0.
func Scalar[T Element](value T) Tensor {
	tensor := NewTensor([]T{value})
	tensor.Shape = nil
	return tensor
}

// Values copies out a tensor's elements. It fails unless they have type T.
func Values[T Element](tensor Tensor) ([]T, error) {
	if tensor.Type != typeOf[T]() {
		return nil, invalid("the tensor has type %q, not %q", tensor.Type, typeOf[T]())
	}
	size := binary.Size(*new(T))
	if len(tensor.Data)%size != 0 {
		return nil, invalid("%d bytes are not a whole number of %s", len(tensor.Data), tensor.Type)
	}
	values := make([]T, len(tensor.Data)/size)
	_, err := binary.Decode(tensor.Data, binary.LittleEndian, values)
	return values, err
}

func typeOf[T Element]() DataType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	case float32:
		return Float32
	default:
		return Float64
	}
}

func invalid(format string, arguments ...any) error {
	return status.Errorf(codes.InvalidArgument, format, arguments...)
}
