"""sentence-transformers."""

import datasets
import sentence_transformers
import torch
import transformers
from sentence_transformers.sentence_transformer import losses

from testing.libraries.cases import text


def encoder(folder):
    folder = f"{folder}/{torch.__version__}"
    config = transformers.BertConfig(**text.SIZES, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    transformers.BertModel(config).save_pretrained(folder)
    text.tokenizer().save_pretrained(folder)
    return sentence_transformers.SentenceTransformer(folder, local_files_only=True), folder


def search(folder):
    model, folder = encoder(folder)
    model.save(f"{folder}/saved")
    model = sentence_transformers.SentenceTransformer(f"{folder}/saved", local_files_only=True)
    corpus, queries = (model.encode(text.sentences(count, count), batch_size=4, convert_to_tensor=True)
                       for count in (9, 2))
    return (model.encode(text.sentences(3, 1), normalize_embeddings=True), model.similarity(queries, corpus),
            sentence_transformers.util.semantic_search(queries, corpus, top_k=1))


def train(folder, loss, **options):
    model, folder = encoder(folder)
    data = datasets.Dataset.from_dict({name: text.sentences(16, name) for name in ("anchor", "positive")})
    return text.trained(sentence_transformers.SentenceTransformerTrainer(
        model, sentence_transformers.SentenceTransformerTrainingArguments(folder, **text.TRAINING), data,
        loss=getattr(losses, loss)(model, **options)))
