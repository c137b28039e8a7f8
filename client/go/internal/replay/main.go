// Replay makes the calls of tests/e2e/sdk_replay.py, which describes it, through this SDK.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"octavo"
	"octavo/octavov1"
)

const threads = 4

type testCase struct {
	Kind, Model, Version string
	Outputs              []string
	Inputs               map[string]octavo.Tensor
	Message              []byte
}

type call func(context.Context) ([]octavo.Tensor, error)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (c testCase) bind(client *octavo.Client) call {
	var operation octavov1.Operation
	var program octavov1.Program
	switch c.Kind {
	case "infer":
		return func(ctx context.Context) (tensors []octavo.Tensor, err error) {
			outputs, err := client.Model(c.Model, c.Version).Infer(ctx, c.Inputs, c.Outputs...)
			for _, name := range slices.Sorted(maps.Keys(outputs)) {
				tensors = append(tensors, outputs[name])
			}
			return tensors, err
		}
	case "operation":
		check(proto.Unmarshal(c.Message, &operation))
		return func(ctx context.Context) ([]octavo.Tensor, error) { return client.RunOperation(ctx, &operation) }
	case "program":
		check(proto.Unmarshal(c.Message, &program))
		return func(ctx context.Context) ([]octavo.Tensor, error) { return client.RunProgram(ctx, &program, c.Inputs) }
	}
	check(proto.Unmarshal(c.Message, &program))
	prepared, err := client.Prepare(context.Background(), &program)
	return func(ctx context.Context) ([]octavo.Tensor, error) {
		if err != nil {
			return nil, err
		}
		return prepared.Run(ctx, c.Inputs)
	}
}

func (c call) result() string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	outputs, err := c(ctx)
	if err != nil {
		return fmt.Sprintf("ERROR %d %s", status.Code(err), status.Convert(err).Message())
	}
	line := "OK"
	for _, output := range outputs {
		line += fmt.Sprintf(" %s%v%x", output.Type, output.Shape, output.Data)
	}
	return line
}

func main() {
	client, err := octavo.NewClient(os.Args[1])
	check(err)
	text, err := os.ReadFile(os.Args[2])
	check(err)
	var cases []testCase
	check(json.Unmarshal(text, &cases))
	calls, first := make([]call, len(cases)), make([]string, len(cases))
	for i, each := range cases {
		calls[i] = each.bind(client)
		first[i] = calls[i].result()
		fmt.Println(first[i])
	}

	var stopped atomic.Bool
	var count atomic.Int64
	var running sync.WaitGroup
	running.Add(threads)
	for range threads {
		go func() {
			defer running.Done()
			for !stopped.Load() {
				i := int(count.Add(1)) % len(calls)
				if line := calls[i].result(); line != first[i] {
					fmt.Printf("case %d gave %.300s\n", i, line)
				}
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stopped.Store(true)
	running.Wait()
	fmt.Println(count.Load())
}
