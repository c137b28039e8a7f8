package octavo

import (
	"context"

	"google.golang.org/protobuf/proto"

	"octavo/octavov1"
)

// EmbedOptions are the settings of Embed. The zero value asks for the defaults.
type EmbedOptions struct {
	// Version is by default the latest.
	Version string
	// NoTruncate refuses a text past the model's limit of tokens, which is otherwise cut.
	NoTruncate bool
	// PromptName is one of the model's prompts, to go before each text.
	PromptName string
	// Dimensions keeps only so many of each vector's first numbers.
	Dimensions uint32
	// NoNormalize leaves out the last step, which scales each vector to a length of 1.
	NoNormalize bool
}

// RerankOptions are the settings of Rerank. Those without a comment are as in EmbedOptions.
type RerankOptions struct {
	Version    string
	NoTruncate bool
	// TopN returns only so many of the best.
	TopN uint32
	// RawScores gives logits, and not scores from 0 to 1.
	RawScores bool
}

// ClassifyOptions are the settings of Classify. Those without a comment are as in RerankOptions.
type ClassifyOptions struct {
	Version    string
	NoTruncate bool
	// TextPairs has a second text for each, for a model of pairs.
	TextPairs []string
	RawScores bool
}

// TextUsage tells how much the model read.
type TextUsage struct {
	Tokens uint64
	// TruncatedTexts is how many were cut to the model's limit.
	TruncatedTexts int
}

// Embeddings has a vector for each text, in their order.
type Embeddings struct {
	Vectors [][]float32
	TextUsage
}

// RankedText is the score of the text at Index in the request.
type RankedText struct {
	Index int
	Score float32
}

// Ranking has the texts, best first.
type Ranking struct {
	Texts []RankedText
	TextUsage
}

// LabelScore tells how well a label suits a text.
type LabelScore struct {
	Label string
	Score float32
}

// Classifications has for each text all of the model's labels, best first.
type Classifications struct {
	Labels [][]LabelScore
	TextUsage
}

func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// Embed returns a vector for each of up to 2,048 texts.
func (c *Client) Embed(ctx context.Context, model string, texts []string, options EmbedOptions) (Embeddings, error) {
	request := &octavov1.EmbedRequest{
		Model: &model, Version: &options.Version, Texts: texts, Truncate: proto.Bool(!options.NoTruncate),
		PromptName: unlessZero(options.PromptName), Dimensions: unlessZero(options.Dimensions),
		Normalize: proto.Bool(!options.NoNormalize),
	}
	var reply octavov1.EmbedResponse
	if err := c.conn.Invoke(ctx, "/octavo.v1.TextService/Embed", request, &reply); err != nil {
		return Embeddings{}, err
	}
	result := Embeddings{TextUsage: TextUsage{reply.GetTokens(), int(reply.GetTruncatedTexts())}}
	for _, embedding := range reply.Embeddings {
		result.Vectors = append(result.Vectors, embedding.Values)
	}
	return result, nil
}

// Rerank orders up to 2,048 texts by how well they answer the query.
func (c *Client) Rerank(
	ctx context.Context, model, query string, texts []string, options RerankOptions,
) (Ranking, error) {
	request := &octavov1.RerankRequest{
		Model: &model, Version: &options.Version, Texts: texts, Truncate: proto.Bool(!options.NoTruncate),
		Query: &query, TopN: unlessZero(options.TopN), RawScores: &options.RawScores,
	}
	var reply octavov1.RerankResponse
	if err := c.conn.Invoke(ctx, "/octavo.v1.TextService/Rerank", request, &reply); err != nil {
		return Ranking{}, err
	}
	result := Ranking{TextUsage: TextUsage{reply.GetTokens(), int(reply.GetTruncatedTexts())}}
	for _, text := range reply.Results {
		result.Texts = append(result.Texts, RankedText{int(text.GetIndex()), text.GetScore()})
	}
	return result, nil
}

// Classify scores each of the model's labels for each of up to 2,048 texts.
func (c *Client) Classify(
	ctx context.Context, model string, texts []string, options ClassifyOptions,
) (Classifications, error) {
	request := &octavov1.ClassifyRequest{
		Model: &model, Version: &options.Version, Texts: texts, Truncate: proto.Bool(!options.NoTruncate),
		TextPairs: options.TextPairs, RawScores: &options.RawScores,
	}
	var reply octavov1.ClassifyResponse
	if err := c.conn.Invoke(ctx, "/octavo.v1.TextService/Classify", request, &reply); err != nil {
		return Classifications{}, err
	}
	result := Classifications{TextUsage: TextUsage{reply.GetTokens(), int(reply.GetTruncatedTexts())}}
	for _, classification := range reply.Classifications {
		labels := make([]LabelScore, len(classification.Labels))
		for i, each := range classification.Labels {
			labels[i] = LabelScore{each.GetLabel(), each.GetScore()}
		}
		result.Labels = append(result.Labels, labels)
	}
	return result, nil
}
