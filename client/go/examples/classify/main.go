// Classify asks the embedded model to read a digit.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"octavo"
)

const drawing = `
..####..
.....#..
....##..
..#####.
...##...
...#....
..##....
..#.....`

func classify(address string) (int, error) {
	client, err := octavo.NewClient(address)
	if err != nil {
		return 0, err
	}
	defer client.Close()

	pixels := make([]float32, 64)
	for i, mark := range strings.ReplaceAll(drawing, "\n", "") {
		if mark == '#' {
			pixels[i] = 16
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	image := octavo.NewTensor(pixels, 1, 1, 8, 8)
	outputs, err := client.Infer(ctx, "digits", map[string]octavo.Tensor{"image": image})
	if err != nil {
		return 0, err
	}
	scores, err := octavo.Values[float32](outputs["logits"])
	if err != nil {
		return 0, err
	}
	return slices.Index(scores, slices.Max(scores)), nil
}

func main() {
	address := flag.String("address", "127.0.0.1:8001", "the server's gRPC port")
	flag.Parse()
	digit, err := classify(*address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(digit)
}
