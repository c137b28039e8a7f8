"""The server's token ids are those of Python's `tokenizers`."""

import pytest
from text_folders import write_files
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from varied_strings import id_probe, token_differences, varied_strings

# Even, so that a pair has an odd number of places to share.
LIMIT = 64
SPECIAL = ["<s>", "</s>", "<unk>", "<mask>", "[SEP]"]
SIZES = {"vocab_size": 1500, "special_tokens": SPECIAL, "show_progress": False}


def word_piece():
    tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 1)]
    )
    return tokenizer, trainers.WordPieceTrainer(**SIZES)


def byte_pairs():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    return tokenizer, trainers.BpeTrainer(initial_alphabet=alphabet, **SIZES)


def unigram():
    tokenizer = Tokenizer(models.Unigram())
    squeeze = normalizers.Replace(Regex(" {2,}"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), squeeze])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 1)]
    )
    return tokenizer, trainers.UnigramTrainer(unk_token="<unk>", **SIZES)


def bare_byte_pairs():
    """No special tokens, and the kind of pattern that recent models split with."""
    tokenizer, trainer = byte_pairs()
    pattern = r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.post_processor = None
    return tokenizer, trainer


@pytest.mark.parametrize("kind", [word_piece, byte_pairs, unigram, bare_byte_pairs])
def test_the_ids_of_2000_strings_and_2000_pairs(kind, serve, tmp_path):
    tokenizer, trainer = kind()
    tokenizer.train_from_iterator(varied_strings(200, seed=2), trainer)
    files = {
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": {"model_max_length": LIMIT},
        "model.onnx": id_probe(LIMIT),
    }
    server = serve(None, write_files(tmp_path / "probe", files))
    assert token_differences(server, "probe", tokenizer, LIMIT) == []
    assert 0 < server.metric("octavo_texts_truncated_total") < server.metric("octavo_texts_total")
