"""Rebuild the tests' replicas of other tools' checkpoints (pip install torch safetensors).

Each autoencoder has the keys and the layout of its original, at the widths of the tests' tiny CLIP. What it computes is
written out here in its authors' form, and stored in expected.safetensors.
"""

import json
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import save_file

CRATES = Path(__file__).resolve().parent.parent / "crates"
CHECKPOINTS = CRATES / "clip-core/tests/fixtures"
AUTOENCODERS = CRATES / "sae-concepts/tests/fixtures"
JOINT_WIDTH = 24
IMAGE_WIDTH = 48
LATENTS = 10
ACTIVE = 3
INPUTS = 4

Tensors = dict[str, torch.Tensor]


@dataclass
class ViTSAERunnerConfig:
    """PatchSAE pickles its config as an object of a class that no reader has."""

    dtype: torch.dtype = torch.float32
    device: torch.device = field(default_factory=lambda: torch.device("cuda"))
    block_layer: int = -2
    module_name: str = "resid"
    class_token: bool = False


class Command:
    """Unpickling this in Python creates a file."""

    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return open, ("unpickled", "w")


def write_checkpoints() -> None:
    """A checkpoint as Dassl writes it, whose tensors are views of every kind, and a bare tensor."""
    grid = torch.arange(24.0).view(4, 6)
    parameter = torch.nn.Parameter(torch.tensor([1.5, -2.0]))
    optimizer = torch.optim.SGD([parameter], lr=0.5, momentum=0.9)
    parameter.sum().backward()
    optimizer.step()
    state = OrderedDict(
        grid=grid,
        window=grid[1:3, 2::2],
        transposed=grid.T,
        repeated=grid[1].expand(2, 6),
        scalar=grid[2, 3],
        half=grid.half()[3],
        bfloat=grid.bfloat16()[:, 1],
        parameter=parameter,
    )
    cycle: list[object] = []
    cycle.append(cycle)
    checkpoint = {
        "state_dict": state,
        "epoch": 10,
        "numbers": [-1, 300, 2**40, -(2**40), 0.25],
        "optimizer": optimizer.state_dict(),
        "scheduler": {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)},
        "command": Command(),
        "cycle": cycle,
        "huge": torch.zeros(1).expand(2**20, 2**20),
        "mask": torch.ones(2, dtype=torch.bool),
    }
    torch.save(checkpoint, CHECKPOINTS / "dassl.pth.tar")
    torch.save(checkpoint, CHECKPOINTS / "protocol-4.pt", pickle_protocol=4)
    torch.save(grid, CHECKPOINTS / "bare.pt")


def write_vl_sae() -> Tensors:
    state = OrderedDict(encoder=torch.randn(LATENTS, JOINT_WIDTH))
    x = torch.randn(INPUTS, JOINT_WIDTH)
    scores = 2 - torch.cdist(torch.nn.functional.normalize(x), torch.nn.functional.normalize(state["encoder"]))
    z = scores * (scores > scores.topk(ACTIVE + 1).values[:, -1:])
    outputs = []
    for modality in ("vision", "text"):
        decoder = torch.nn.Linear(LATENTS, JOINT_WIDTH)
        state.update(decoder.state_dict(prefix=f"{modality}_decoder."))
        outputs.append(decoder(z).detach())
    name = f"tiny_VL_SAE_{ACTIVE}_8_best.pth"
    torch.save(state, AUTOENCODERS / name)
    return expected(name, x, z, outputs)


def standard_weights() -> Tensors:
    return OrderedDict(
        W_enc=torch.randn(IMAGE_WIDTH, LATENTS) / 4,
        b_enc=torch.randn(LATENTS),
        W_dec=torch.randn(LATENTS, IMAGE_WIDTH) * torch.rand(LATENTS, 1),
        b_dec=torch.randn(IMAGE_WIDTH),
    )


def write_patch_sae(name: str, config: dict[str, object]) -> Tensors:
    w, x = standard_weights(), torch.randn(INPUTS, IMAGE_WIDTH)
    torch.save({**config, "state_dict": w}, AUTOENCODERS / name)
    z = ((x - w["b_dec"]) @ w["W_enc"] + w["b_enc"]).relu()
    return expected(name, x, z, [z @ w["W_dec"] + w["b_dec"]])


def write_sae_lens(architecture: str, centred: bool) -> Tensors:
    w, x = standard_weights(), torch.randn(INPUTS, IMAGE_WIDTH)
    config: dict[str, object] = {
        "architecture": architecture,
        "d_in": IMAGE_WIDTH,
        "d_sae": LATENTS,
        "apply_b_dec_to_input": centred,
        "normalize_activations": "none",
        "metadata": {"hook_name": "blocks.4.hook_resid_post"},
    }
    pre = (x - w["b_dec"] * centred) @ w["W_enc"] + w["b_enc"]
    z, norms = pre.relu(), torch.ones(LATENTS)
    if architecture == "topk":
        config.update(k=ACTIVE, rescale_acts_by_decoder_norm=True)
        norms = w["W_dec"].norm(dim=1)
        best = (pre * norms).topk(ACTIVE)
        z = torch.zeros_like(pre).scatter(1, best.indices, best.values.relu())
    elif architecture == "jumprelu":
        w["threshold"] = torch.rand(LATENTS) * 3
        z = z * (pre > w["threshold"])
    folder = AUTOENCODERS / architecture
    folder.mkdir(exist_ok=True)
    (folder / "cfg.json").write_text(json.dumps(config) + "\n", encoding="utf-8")
    save_file(w, folder / "sae_weights.safetensors")
    return expected(architecture, x, z, [z / norms @ w["W_dec"] + w["b_dec"]])


def expected(name: str, x: torch.Tensor, z: torch.Tensor, outputs: list[torch.Tensor]) -> Tensors:
    return {f"{name}/inputs": x, f"{name}/activations": z, f"{name}/outputs": torch.stack(outputs)}


def main() -> None:
    torch.manual_seed(1)
    CHECKPOINTS.mkdir(parents=True, exist_ok=True)
    AUTOENCODERS.mkdir(parents=True, exist_ok=True)
    write_checkpoints()
    tensors = {
        **write_vl_sae(),
        **write_patch_sae("patch-object.pt", {"cfg": ViTSAERunnerConfig()}),
        **write_patch_sae("patch-dict.pt", {"config": {"block_layer": 2, "module_name": "resid"}}),
        **write_sae_lens("standard", centred=False),
        **write_sae_lens("topk", centred=True),
        **write_sae_lens("jumprelu", centred=True),
    }
    save_file(tensors, AUTOENCODERS / "expected.safetensors")


if __name__ == "__main__":
    main()
