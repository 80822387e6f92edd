"""A training step and `generate` of small Hugging Face models with random weights."""

# run: gpt2 gemma2
# run: mixtral
# run: qwen3_moe mamba
# run: t5 bart
# run: whisper
# run: vit llava
import sys

import torch
import transformers as hf
from repeatable import digest, in_both_modes

VOCABULARY, IMAGE_TOKEN, PATCHES = 512, 3, 16
SIZES = dict(hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=4)
TOKENS = dict(vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=2)
DECODER = SIZES | TOKENS | dict(num_key_value_heads=2)
IMAGE = SIZES | dict(image_size=64, patch_size=16)
BOTH_HALVES = TOKENS | {
    f"{half}_{key}": value
    for half in ("encoder", "decoder")
    for key, value in dict(layers=2, attention_heads=4, ffn_dim=256).items()
}


def tokens(length):
    return torch.randint(IMAGE_TOKEN + 1, VOCABULARY, (3, length), device="cuda")


def text():
    mask = torch.ones(3, 37, dtype=torch.long, device="cuda")
    mask[0, :5] = 0
    return dict(input_ids=tokens(37) * mask, attention_mask=mask)


def image():
    return dict(pixel_values=torch.randn(3, 3, 64, 64, device="cuda", dtype=torch.bfloat16))


def decoder(config):
    inputs = text()
    return hf.AutoModelForCausalLM.from_config(config), inputs, inputs["input_ids"]


def translator(config):
    return hf.AutoModelForSeq2SeqLM.from_config(config), text(), tokens(19)


def whisper():
    config = hf.WhisperConfig(
        **BOTH_HALVES, d_model=128, max_source_positions=50, decoder_start_token_id=1, begin_suppress_tokens=None
    )
    audio = torch.randn(3, config.num_mel_bins, 100, device="cuda", dtype=torch.bfloat16)
    return hf.WhisperForConditionalGeneration(config), dict(input_features=audio), tokens(19)


def vit():
    return hf.ViTForImageClassification(hf.ViTConfig(**IMAGE, num_labels=VOCABULARY)), image(), tokens(1)[:, 0]


def llava():
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**IMAGE), text_config=hf.LlamaConfig(**DECODER), image_token_index=IMAGE_TOKEN
    )
    inputs = text() | image()
    inputs["input_ids"][:, 8 : 8 + PATCHES] = IMAGE_TOKEN
    return hf.LlavaForConditionalGeneration(config), inputs, inputs["input_ids"]


MODELS = {
    "llama": lambda: decoder(hf.LlamaConfig(**DECODER)),
    "gpt2": lambda: decoder(hf.GPT2Config(**TOKENS, n_embd=128, n_layer=2, n_head=4)),
    "gemma2": lambda: decoder(hf.Gemma2Config(**DECODER, head_dim=32, sliding_window=16)),
    "mixtral": lambda: decoder(hf.MixtralConfig(**DECODER, num_local_experts=4)),
    "qwen3_moe": lambda: decoder(
        hf.Qwen3MoeConfig(**DECODER, num_experts=16, num_experts_per_tok=2, moe_intermediate_size=64)
    ),
    "mamba": lambda: decoder(hf.MambaConfig(**TOKENS, hidden_size=64, num_hidden_layers=2)),
    "t5": lambda: translator(
        hf.T5Config(vocab_size=VOCABULARY, d_model=128, d_ff=256, num_layers=2, decoder_start_token_id=0)
    ),
    "bart": lambda: translator(hf.BartConfig(**BOTH_HALVES, d_model=128)),
    "whisper": whisper,
    "vit": vit,
    "llava": llava,
}


def exercise(name):
    model, inputs, labels = MODELS[name]()
    model.to("cuda", torch.bfloat16).train()
    optimizer = torch.optim.AdamW(model.parameters())
    loss = model(**inputs, labels=labels).loss
    loss.backward()
    optimizer.step()
    assert loss.isfinite()
    results = list(model.eval().parameters())
    if model.can_generate():
        for search in (dict(), dict(num_beams=2), dict(do_sample=True, top_p=0.9)):
            results.append(model.generate(**inputs, max_new_tokens=6, **search))
    return digest(results)


for name in sys.argv[1:] or ["llama"]:
    print(name, in_both_modes(exercise, name))
