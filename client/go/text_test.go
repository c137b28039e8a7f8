package octavo_test

import (
	"math"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"octavo"
)

// tests/e2e/test_go_sdk.py starts a server with the models of text_folders.py.
func TestText(t *testing.T) {
	address := os.Getenv("TEXT_SERVER")
	if address == "" {
		t.Skip("TEXT_SERVER is not set")
	}
	client, ctx := connect(t, address), t.Context()
	texts := []string{"a cat", strings.Repeat("dog ", 100)}

	embedded := must(client.Embed(ctx, "embedder", texts, octavo.EmbedOptions{Dimensions: 2}))
	length := math.Hypot(float64(embedded.Vectors[1][0]), float64(embedded.Vectors[1][1]))
	if math.Abs(length-1) > 1e-6 || embedded.TextUsage != (octavo.TextUsage{Tokens: 28, TruncatedTexts: 1}) {
		t.Errorf("embedded %v", embedded)
	}
	_, err := client.Embed(ctx, "embedder", texts, octavo.EmbedOptions{NoTruncate: true})
	expectCode(t, err, codes.InvalidArgument, "text at index 1: it has more tokens")
	_, err = client.Embed(ctx, "embedder", []string{"a", "\xff"}, octavo.EmbedOptions{})
	expectCode(t, err, codes.InvalidArgument, "text at index 1: it is not UTF-8")

	ranked := must(client.Rerank(ctx, "reranker", "cat", texts, octavo.RerankOptions{})).Texts
	best := must(client.Rerank(ctx, "reranker", "cat", texts, octavo.RerankOptions{TopN: 1, RawScores: true})).Texts
	sigmoid := 1 / (1 + math.Exp(-float64(best[0].Score)))
	if len(best) != 1 || ranked[0].Index+ranked[1].Index != 1 || math.Abs(float64(ranked[0].Score)-sigmoid) > 1e-6 {
		t.Errorf("ranked %v, and as logits %v", ranked, best)
	}

	classified := must(client.Classify(ctx, "classifier", texts[:1], octavo.ClassifyOptions{TextPairs: []string{"a"}}))
	labels := classified.Labels[0]
	sum := labels[0].Score + labels[1].Score + labels[2].Score
	if classified.Tokens != 6 || labels[0].Label == "" || math.Abs(float64(sum)-1) > 1e-6 {
		t.Errorf("classified %v", classified)
	}
}
