package octavo

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"octavo/octavov1"
)

var operatorTypes = map[DataType]octavov1.DataType{
	Float32: octavov1.DataType_DATA_TYPE_FLOAT32,
	Int8:    octavov1.DataType_DATA_TYPE_INT8,
	Uint8:   octavov1.DataType_DATA_TYPE_UINT8,
	Int16:   octavov1.DataType_DATA_TYPE_INT16,
	Uint16:  octavov1.DataType_DATA_TYPE_UINT16,
	Int32:   octavov1.DataType_DATA_TYPE_INT32,
}

// Operand makes a tensor the operand of an operation. The two share their bytes.
func (t Tensor) Operand() *octavov1.Operand {
	return &octavov1.Operand{Source: &octavov1.Operand_Tensor{Tensor: t.message()}}
}

// Named makes an operand of a program's input, or of an earlier operation's output.
func Named(name string) *octavov1.Operand {
	return &octavov1.Operand{Source: &octavov1.Operand_Name{Name: name}}
}

// A type that operators lack is left unspecified, and the server's refusal names the operand.
func (t Tensor) message() *octavov1.Tensor {
	return &octavov1.Tensor{Type: operatorTypes[t.Type], Shape: t.Shape, Data: t.Data}
}

// RunOperation computes one operation, and returns all of its outputs.
func (c *Client) RunOperation(ctx context.Context, operation *octavov1.Operation) ([]Tensor, error) {
	target := &octavov1.RunRequest_Operation{Operation: operation}
	return c.run(ctx, &octavov1.RunRequest{Target: target}, nil)
}

// RunProgram sends a program with its constants, and returns its outputs in order.
func (c *Client) RunProgram(
	ctx context.Context, program *octavov1.Program, inputs map[string]Tensor,
) ([]Tensor, error) {
	target := &octavov1.RunRequest_Program{Program: program}
	return c.run(ctx, &octavov1.RunRequest{Target: target}, inputs)
}

func (c *Client) run(
	ctx context.Context, request *octavov1.RunRequest, inputs map[string]Tensor,
) ([]Tensor, error) {
	request.Inputs = make(map[string]*octavov1.Tensor, len(inputs))
	for name, tensor := range inputs {
		request.Inputs[name] = tensor.message()
	}
	var reply octavov1.RunResponse
	if err := c.conn.Invoke(ctx, "/octavo.v1.OperatorService/Run", request, &reply); err != nil {
		return nil, err
	}
	outputs := make([]Tensor, len(reply.Outputs))
	for i, output := range reply.Outputs {
		outputs[i] = Tensor{Shape: output.Shape, Data: output.Data}
		for ours, theirs := range operatorTypes {
			if theirs == output.Type {
				outputs[i].Type = ours
			}
		}
	}
	return outputs, nil
}

// PreparedProgram is a program that the server holds. It is safe for concurrent use.
type PreparedProgram struct {
	client  *Client
	program *octavov1.Program
	handle  string
	resends resends
}

// Prepare sends a program as it now is, so that its runs need to carry only their inputs.
func (c *Client) Prepare(ctx context.Context, program *octavov1.Program) (*PreparedProgram, error) {
	request := &octavov1.PrepareRequest{Program: proto.CloneOf(program)}
	var reply octavov1.PrepareResponse
	if err := c.conn.Invoke(ctx, "/octavo.v1.OperatorService/Prepare", request, &reply); err != nil {
		return nil, err
	}
	return &PreparedProgram{client: c, program: request.Program, handle: reply.Handle}, nil
}

// Handle is the server's name for the program.
func (p *PreparedProgram) Handle() string { return p.handle }

// Run returns the program's outputs in order. If the server has lost the program, Run prepares it
// again.
func (p *PreparedProgram) Run(ctx context.Context, inputs map[string]Tensor) ([]Tensor, error) {
	if !p.resends.take() {
		target := &octavov1.RunRequest_Handle{Handle: p.handle}
		outputs, err := p.client.run(ctx, &octavov1.RunRequest{Target: target}, inputs)
		if status.Code(err) != codes.NotFound {
			return outputs, err
		}
		p.resends.noteMiss()
	}
	return p.client.RunProgram(ctx, p.program, inputs)
}

// resends decides which calls carry the whole program, which a server then keeps. With several
// replicas the repeat of a miss goes to the next in turn, and not to the one that lacks the program.
// So while misses recur, ever more of the calls after each one carry it too.
type resends struct {
	mutex         sync.Mutex
	left          int
	afterNextMiss int
	lastMiss      time.Time
}

const (
	maxResends        = 63
	missesRecurWithin = time.Minute
)

func (r *resends) take() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.left == 0 {
		return false
	}
	r.left--
	return true
}

func (r *resends) noteMiss() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.left = 0
	if time.Since(r.lastMiss) < missesRecurWithin {
		r.left = r.afterNextMiss
	}
	r.afterNextMiss, r.lastMiss = min(2*r.left+1, maxResends), time.Now()
}
