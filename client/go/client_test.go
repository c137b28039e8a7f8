package octavo_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"octavo"
	"octavo/octavov1"
)

type tensors = map[string]octavo.Tensor

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve runs $OCTAVO, or else build/octavo, with the embedded model until stop or the test's end.
func serve(t *testing.T, flags ...string) (address string, stop func()) {
	t.Helper()
	flags = append([]string{"serve", "--grpc-port=0", "--http-port=0", "--metrics-port=0"}, flags...)
	command := exec.Command(cmp.Or(os.Getenv("OCTAVO"), "../../build/octavo"), flags...)
	banner := bufio.NewScanner(must(command.StdoutPipe()))
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	stop = func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}
	t.Cleanup(stop)
	for banner.Scan() {
		if fields := strings.Fields(banner.Text()); len(fields) > 1 && fields[0] == "gRPC" {
			return fields[1], stop
		}
	}
	t.Fatal("the server did not start")
	return "", nil
}

func connect(t *testing.T, address string, options ...grpc.DialOption) *octavo.Client {
	client := must(octavo.NewClient(address, options...))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func expectCode(t *testing.T, err error, code codes.Code, part string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), part) {
		t.Errorf("got %v, want %v with %q", err, code, part)
	}
}

func expectEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func blankImages(count int64) tensors {
	return tensors{"image": octavo.NewTensor(make([]float32, count*64), count, 1, 8, 8)}
}

func product(a *octavov1.Operand, b octavo.Tensor) *octavov1.Operation {
	call := &octavov1.LinearMatMul{A: a, B: b.Operand()}
	return &octavov1.Operation{Kind: &octavov1.Operation_MatMulInteger{MatMulInteger: call}}
}

// dotProgram gives y = x · [2, -3].
func dotProgram() *octavov1.Program {
	operation := product(octavo.Named("x"), octavo.NewTensor([]int8{2, -3}))
	operation.Outputs = []string{"y"}
	input := &octavov1.ProgramInput{Name: "x", Type: octavov1.DataType_DATA_TYPE_UINT8, Shape: []int64{-1, 2}}
	return &octavov1.Program{
		Inputs:     []*octavov1.ProgramInput{input},
		Operations: []*octavov1.Operation{operation},
		Outputs:    []string{"y"},
	}
}

func expectDot(t *testing.T, prepared *octavo.PreparedProgram) {
	t.Helper()
	outputs := must(prepared.Run(t.Context(), tensors{"x": octavo.NewTensor([]uint8{1, 2, 255, 0}, 2, 2)}))
	expectEqual(t, outputs, []octavo.Tensor{octavo.NewTensor([]int32{-4, 510})})
}

func TestTensorsKeepTheirTypeAndBytes(t *testing.T) {
	tensor := octavo.NewTensor([]int16{1, -2})
	expectEqual(t, tensor, octavo.Tensor{Type: octavo.Int16, Shape: []int64{2}, Data: []byte{1, 0, 254, 255}})
	expectEqual(t, must(octavo.Values[int16](tensor)), []int16{1, -2})
	expectEqual(t, octavo.Scalar(true), octavo.Tensor{Type: octavo.Bool, Data: []byte{1}})
	_, err := octavo.Values[uint16](tensor)
	expectCode(t, err, codes.InvalidArgument, "INT16")
}

func TestModels(t *testing.T) {
	address, _ := serve(t)
	client, ctx := connect(t, address), t.Context()
	model := client.Model("digits", "1")
	expectEqual(t, must(client.Metadata(ctx)).Name, "octavo")
	expectEqual(t, must(client.Ready(ctx)), true)
	expectEqual(t, must(model.Ready(ctx)), true)
	expectEqual(t, must(client.Model("digits", "2").Ready(ctx)), false)
	metadata := must(model.Metadata(ctx))
	image := octavo.TensorMetadata{Name: "image", Type: octavo.Float32, Shape: []int64{-1, 1, 8, 8}}
	expectEqual(t, metadata.Inputs, []octavo.TensorMetadata{image})

	outputs := must(model.Infer(ctx, blankImages(3), "logits"))
	expectEqual(t, len(outputs), 1)
	expectEqual(t, outputs["logits"].Shape, []int64{3, 10})

	_, err := client.Infer(ctx, "absent", blankImages(1))
	expectCode(t, err, codes.NotFound, "absent")
	_, err = client.Infer(ctx, "digits", tensors{"image": octavo.NewTensor([]float32{1}, 1, 1, 8, 8)})
	expectCode(t, err, codes.InvalidArgument, "image")
	expired, cancel := context.WithDeadline(ctx, time.Now())
	defer cancel()
	_, err = model.Infer(expired, blankImages(1))
	expectCode(t, err, codes.DeadlineExceeded, "")
}

func TestAReplyMayPassFourMegabytes(t *testing.T) {
	address, _ := serve(t)
	ones := slices.Repeat([]int8{1}, 1500)
	operation := product(octavo.NewTensor(ones, 1500, 1).Operand(), octavo.NewTensor(ones, 1, 1500))
	outputs := must(connect(t, address).RunOperation(t.Context(), operation))
	if !slices.Equal(must(octavo.Values[int32](outputs[0])), slices.Repeat([]int32{1}, 1500*1500)) {
		t.Error("the product of ones is not all ones")
	}
}

func TestAPreparedProgramSurvivesARestart(t *testing.T) {
	address, stop := serve(t)
	prepared := must(connect(t, address).Prepare(t.Context(), dotProgram()))
	expectDot(t, prepared)
	stop()
	serve(t, "--grpc-port="+address[strings.LastIndex(address, ":")+1:])
	expectDot(t, prepared)
}

func TestReplicasTakeTurnsAndComeToHoldAProgram(t *testing.T) {
	first, stop := serve(t)
	second, _ := serve(t)
	third, _ := serve(t)
	misses := 0
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
		invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if status.Code(err) == codes.NotFound {
			misses++
		}
		return err
	}
	client := connect(t, first+", "+second+","+third, grpc.WithUnaryInterceptor(count))
	prepared := must(client.Prepare(t.Context(), dotProgram()))
	for range 300 {
		expectDot(t, prepared)
	}
	if misses < 1 || misses > 6 {
		t.Errorf("%d calls missed, want a few", misses)
	}
	stop()
	for range 10 {
		expectDot(t, prepared)
	}
}

func TestTLSAndToken(t *testing.T) {
	// Borrows the standard library's test certificate, which is valid for 127.0.0.1.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key := must(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))
	write := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	address, _ := serve(t,
		"--tls-cert", write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})),
		"--tls-key", write(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"--token-file", write([]byte("a-token-for-tests\n")))
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(lender.Certificate())

	infer := func(address string, options ...grpc.DialOption) error {
		_, err := connect(t, address, options...).Infer(t.Context(), "digits", blankImages(1))
		return err
	}
	token := octavo.WithToken("a-token-for-tests\r\n")
	expectCode(t, infer(address, octavo.WithTLS(config), token), codes.OK, "")
	expectCode(t, infer(address+","+address, octavo.WithTLS(config), token), codes.OK, "")
	expectCode(t, infer(address, octavo.WithTLS(config)), codes.Unauthenticated, "Bearer")
	expectCode(t, infer(address, octavo.WithTLS(nil), token), codes.Unavailable, "certificate")
}
