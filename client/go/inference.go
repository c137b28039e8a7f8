package octavo

import (
	"context"
	_ "embed"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// The Open Inference Protocol's messages are dynamic, and private to this package. Generated ones
// would clash with those of a Triton or KServe client in the same program, which then panics.
//
//go:embed inference.binpb
var inferenceDescriptors []byte

var inferenceService = sync.OnceValue(func() protoreflect.ServiceDescriptor {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(inferenceDescriptors, &set); err != nil {
		panic(err)
	}
	files := must(protodesc.NewFiles(&set))
	service := must(files.FindDescriptorByName("inference.GRPCInferenceService"))
	return service.(protoreflect.ServiceDescriptor)
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// message reads and writes fields by name.
type message struct{ protoreflect.Message }

func (m message) field(name protoreflect.Name) protoreflect.FieldDescriptor {
	return m.Descriptor().Fields().ByName(name)
}

func (m message) text(name protoreflect.Name) string { return m.Get(m.field(name)).String() }

func (m message) set(name protoreflect.Name, text string) {
	m.Set(m.field(name), protoreflect.ValueOfString(text))
}

func (m message) add(name protoreflect.Name, value any) {
	m.Mutable(m.field(name)).List().Append(protoreflect.ValueOf(value))
}

func (m message) addMessage(name protoreflect.Name) message {
	return message{m.Mutable(m.field(name)).List().AppendMutable().Message()}
}

func list[T any](m message, name protoreflect.Name, read func(protoreflect.Value) T) []T {
	values := m.Get(m.field(name)).List()
	result := make([]T, values.Len())
	for i := range result {
		result[i] = read(values.Get(i))
	}
	return result
}

// callInference calls a method of the inference service on a request that fill completes.
func (c *Client) callInference(ctx context.Context, name string, fill func(message)) (message, error) {
	method := inferenceService().Methods().ByName(protoreflect.Name(name))
	request, reply := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	fill(message{request})
	err := c.conn.Invoke(ctx, "/inference.GRPCInferenceService/"+name, request, reply)
	return message{reply}, err
}
