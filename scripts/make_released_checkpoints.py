"""Writes small replicas of the released trainers' checkpoints, from the learned tensors of our format-1 fixtures.

Needs torch and safetensors. Run it from the repository's root.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file

FIXTURES = Path("crates/prompt-learners/tests/fixtures")
MODULE = "prompt_learner."
TOKENS = ["token_prefix", "token_suffix"]
LEFT_OVER = ["bias_vectors", "meta_net.linear1.weight", "meta_net.linear1.bias"]
CLIP = ["logit_scale", "image_encoder.proj", "image_encoder.conv1.weight", "text_encoder.ln_final.weight"]
# What each trainer saves beside its learned tensors.
EXTRAS = {
    "coop": TOKENS,
    "cocoop": TOKENS,
    "kgcoop": TOKENS + LEFT_OVER,
    "msgcoop": TOKENS + LEFT_OVER,
    "maple": CLIP + [MODULE + name for name in TOKENS],
    "promptsrc": CLIP + [MODULE + name for name in [*TOKENS, "ZS_image_encoder.proj"]],
    "mmrl": [*CLIP, "prompt_embeddings"],
}


def main() -> None:
    (FIXTURES / "released").mkdir(exist_ok=True)
    for method, extras in EXTRAS.items():
        tensors = load_file(FIXTURES / "format-1" / f"{method}.safetensors")
        prefix = "" if "logit_scale" in extras else MODULE
        state = {name.removeprefix(prefix): value for name, value in tensors.items() if "average." not in name}
        state |= {name: torch.zeros(2, dtype=torch.float16) for name in extras}
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(2))], lr=0.002, momentum=0.9)
        scheduler = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2)}
        checkpoint = {"state_dict": state, "epoch": 2, "optimizer": optimizer.state_dict(), "scheduler": scheduler}
        torch.save(checkpoint, FIXTURES / "released" / f"{method}.pth.tar")


if __name__ == "__main__":
    main()
