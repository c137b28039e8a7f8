package octavo

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// TensorMetadata describes an input or output of a model. A size of -1 is any size.
type TensorMetadata struct {
	Name  string
	Type  DataType
	Shape []int64
}

// ModelMetadata has a model's loaded versions, and the tensors of the one asked for.
type ModelMetadata struct {
	Name     string
	Versions []string
	Inputs   []TensorMetadata
	Outputs  []TensorMetadata
}

// ServerMetadata has the server's name and release, and its protocol extensions.
type ServerMetadata struct {
	Name       string
	Version    string
	Extensions []string
}

// Model is one version of a model on a client's server.
type Model struct {
	client        *Client
	name, version string
}

// Model refers to a model, and makes no call. An empty version is the latest.
func (c *Client) Model(name, version string) Model { return Model{c, name, version} }

// Infer runs the latest version of a model, as Model.Infer does.
func (c *Client) Infer(
	ctx context.Context, model string, inputs map[string]Tensor, outputs ...string,
) (map[string]Tensor, error) {
	return c.Model(model, "").Infer(ctx, inputs, outputs...)
}

// Infer runs the model, and returns all of its outputs, or those named.
func (m Model) Infer(
	ctx context.Context, inputs map[string]Tensor, outputs ...string,
) (map[string]Tensor, error) {
	reply, err := m.client.callInference(ctx, "ModelInfer", func(request message) {
		request.set("model_name", m.name)
		request.set("model_version", m.version)
		for name, tensor := range inputs {
			input := request.addMessage("inputs")
			input.set("name", name)
			input.set("datatype", string(tensor.Type))
			for _, size := range tensor.Shape {
				input.add("shape", size)
			}
			request.add("raw_input_contents", tensor.Data)
		}
		for _, name := range outputs {
			request.addMessage("outputs").set("name", name)
		}
	})
	if err != nil {
		return nil, err
	}
	described := list(reply, "outputs", readTensorMetadata)
	data := list(reply, "raw_output_contents", protoreflect.Value.Bytes)
	if len(data) != len(described) {
		return nil, status.Error(codes.Internal, "the reply lacks the raw contents of its outputs")
	}
	tensors := make(map[string]Tensor, len(data))
	for i, output := range described {
		tensors[output.Name] = Tensor{output.Type, output.Shape, data[i]}
	}
	return tensors, nil
}

// Metadata returns the model's versions, inputs and outputs.
func (m Model) Metadata(ctx context.Context) (ModelMetadata, error) {
	reply, err := m.client.callInference(ctx, "ModelMetadata", m.identify)
	return ModelMetadata{
		Name:     reply.text("name"),
		Versions: list(reply, "versions", protoreflect.Value.String),
		Inputs:   list(reply, "inputs", readTensorMetadata),
		Outputs:  list(reply, "outputs", readTensorMetadata),
	}, err
}

// Ready reports whether the model is loaded. That of an unreachable server is not.
func (m Model) Ready(ctx context.Context) (bool, error) {
	return readiness(m.client.callInference(ctx, "ModelReady", m.identify))
}

// Ready reports whether the server takes calls. An unreachable one does not.
func (c *Client) Ready(ctx context.Context) (bool, error) {
	return readiness(c.callInference(ctx, "ServerReady", func(message) {}))
}

// Metadata returns the server's name and release.
func (c *Client) Metadata(ctx context.Context) (ServerMetadata, error) {
	reply, err := c.callInference(ctx, "ServerMetadata", func(message) {})
	extensions := list(reply, "extensions", protoreflect.Value.String)
	return ServerMetadata{reply.text("name"), reply.text("version"), extensions}, err
}

func (m Model) identify(request message) {
	request.set("name", m.name)
	request.set("version", m.version)
}

func readiness(reply message, err error) (bool, error) {
	if code := status.Code(err); code == codes.Unavailable || code == codes.NotFound {
		return false, nil
	}
	return reply.Get(reply.field("ready")).Bool(), err
}

func readTensorMetadata(value protoreflect.Value) TensorMetadata {
	entry := message{value.Message()}
	shape := list(entry, "shape", protoreflect.Value.Int)
	return TensorMetadata{entry.text("name"), DataType(entry.text("datatype")), shape}
}
