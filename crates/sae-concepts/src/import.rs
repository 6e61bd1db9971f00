//! Converts other tools' autoencoders. Loading is strict: what is not implemented is refused by name.

use std::path::Path;

use clip_core::{Clip, Error, Result, TensorFile, TorchFile, TorchValue, read_text};
use serde_json::Value;
use tch::Kind;

use crate::autoencoder::{Autoencoder, Decoder};
use crate::{Activation, Architecture, Sae};

const SAE_LENS_CONFIG: &str = "cfg.json";
const SAE_LENS_WEIGHTS: &str = "sae_weights.safetensors";

/// What a checkpoint may fail to say about itself. Each wins over what it does say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Import {
    /// For VL-SAE: the number of active latents, which its release gives only in the file's name.
    pub active: Option<i64>,
    /// For the others: how many blocks of the image tower have run at the hook point.
    pub after_block: Option<usize>,
}

impl Import {
    /// Reads a checkpoint of VL-SAE or of PatchSAE, or a folder in SAELens's layout.
    ///
    /// `clip` must be the backbone that it was trained for. Only the width can be checked.
    pub fn read(self, path: &Path, clip: &Clip) -> Result<Sae> {
        let autoencoder = if path.is_dir() {
            self.sae_lens(path)?
        } else {
            let file = TorchFile::open(path)?;
            match (file.root().get("state_dict"), file.root().get("encoder")) {
                (Some(state), _) if state.get("W_enc").is_some() => self.patch_sae(&file, state, clip)?,
                (None, Some(_)) => self.vl_sae(&file, path)?,
                _ => return Err(file.error("this is neither a VL-SAE (encoder) nor a PatchSAE (state_dict.W_enc)")),
            }
        };
        match autoencoder.architecture {
            Architecture::VlSae { .. } if self.after_block.is_some() => {
                Err(Error::file(path, "a VL-SAE reads the joint features, so it takes no --after-block"))
            }
            Architecture::PatchSae { .. } if self.active.is_some() => {
                Err(Error::file(path, "only a VL-SAE takes --active"))
            }
            _ => Sae::new(path, clip, autoencoder, None),
        }
    }

    fn vl_sae(self, file: &TorchFile, path: &Path) -> Result<Autoencoder> {
        let in_name = || path.file_name()?.to_str()?.split_once("VL_SAE_")?.1.split('_').next()?.parse().ok();
        let active = self.active.or_else(in_name);
        let active =
            active.ok_or_else(|| file.error("its name does not say how many latents are active. Give --active"))?;
        let mut tensors = file.root().tensors(|_| true)?;
        let [latents, width] = tensors.shape("encoder")?;
        let encoder = tensors.take("encoder", &[latents, width])?;
        let mut decoder = |name: &str| -> Result<_> {
            let directions = tensors.take(&format!("{name}_decoder.weight"), &[width, latents])?.tr().contiguous();
            Ok(Decoder { directions, bias: tensors.take(&format!("{name}_decoder.bias"), &[width])? })
        };
        let decoders = vec![decoder("vision")?, decoder("text")?];
        tensors.finish()?;
        let architecture = Architecture::VlSae { active };
        Ok(Autoencoder { architecture, encoder, bias: None, threshold: None, decoders, products: Kind::Float })
    }

    fn patch_sae(self, file: &TorchFile, state: TorchValue, clip: &Clip) -> Result<Autoencoder> {
        let config = file.root().get("cfg").or_else(|| file.root().get("config"));
        let field = |name| config?.get(name);
        if let Some(module) = field("module_name").and_then(TorchValue::text).filter(|&module| module != "resid") {
            return Err(file.error(format!("module_name {module:.60} is not supported, only resid")));
        }
        if field("class_token").and_then(TorchValue::boolean) == Some(true) {
            return Err(file.error("class_token is not supported: a source encodes every token"));
        }
        // A Python index of the block whose output is read.
        let depth = clip.sizes().image.depth as i64;
        let block = field("block_layer").and_then(TorchValue::integer);
        let block = block.and_then(|block| usize::try_from(if block < 0 { block + depth } else { block }).ok());
        let after_block = self.after_block.or(block.map(|block| block + 1));
        let after_block = after_block.ok_or_else(|| file.error("it has no usable block_layer. Give --after-block"))?;
        affine(state.tensors(|_| true)?, after_block, Activation::Relu, true)
    }

    fn sae_lens(self, folder: &Path) -> Result<Autoencoder> {
        let path = folder.join(SAE_LENS_CONFIG);
        let refuse = |cause: String| Error::file(&path, cause);
        let config: Value = serde_json::from_str(&read_text(&path)?).map_err(|cause| Error::file(&path, cause))?;
        for option in ["normalize_activations", "reshape_activations"] {
            if !(config[option].is_null() || config[option] == "none" || config[option] == false) {
                return Err(refuse(format!("{option} {} is not supported", config[option])));
            }
        }
        let activation = sae_lens_activation(&config).map_err(refuse)?;
        let hook = config["metadata"]["hook_name"].as_str().or(config["hook_name"].as_str());
        let after_block = self.after_block.or(hook.map(sae_lens_hook).transpose().map_err(refuse)?);
        let after_block = after_block.ok_or_else(|| refuse("it has no hook_name. Give --after-block".into()))?;
        let centred = config["apply_b_dec_to_input"] != false;
        let mut autoencoder =
            affine(TensorFile::read(&folder.join(SAE_LENS_WEIGHTS))?, after_block, activation, centred)?;
        if config["rescale_acts_by_decoder_norm"] == true {
            if !matches!(activation, Activation::TopK(_)) {
                return Err(refuse("rescale_acts_by_decoder_norm is supported only with topk".into()));
            }
            let directions = &mut autoencoder.decoders[0].directions;
            let norms = directions.linalg_norm(2.0, [1].as_slice(), false, None);
            *directions = clip_core::unit(directions);
            autoencoder.encoder *= norms.unsqueeze(1);
            autoencoder.bias = autoencoder.bias.map(|bias| bias * norms);
        }
        Ok(autoencoder)
    }
}

fn sae_lens_activation(config: &Value) -> std::result::Result<Activation, String> {
    // Older versions call a TopK model standard, and name its activation apart.
    let function = config["activation_fn_str"].as_str().or(config["activation_fn"].as_str()).unwrap_or("relu");
    let active = config["k"].as_i64().or(config["activation_fn_kwargs"]["k"].as_i64());
    match (config["architecture"].as_str().unwrap_or("standard"), function) {
        ("topk", _) | ("standard", "topk") => active.map(Activation::TopK).ok_or_else(|| "topk needs a k".into()),
        ("standard", "relu") => Ok(Activation::Relu),
        ("jumprelu", "relu") => Ok(Activation::JumpRelu),
        ("standard" | "jumprelu", other) => Err(format!("activation {other} is not supported, only relu and topk")),
        (other, _) => Err(format!("architecture {other} is not supported, only standard, topk and jumprelu")),
    }
}

/// How many blocks have run at a hook such as `blocks.10.hook_resid_post`.
fn sae_lens_hook(name: &str) -> std::result::Result<usize, String> {
    let parts = name.strip_prefix("blocks.").and_then(|rest| rest.split_once('.'));
    match parts.map(|(block, place)| (block.parse::<u16>().map(usize::from), place)) {
        Some((Ok(block), "hook_resid_pre")) => Ok(block),
        Some((Ok(block), "hook_resid_post")) => Ok(block + 1),
        _ => Err(format!("hook {name} is not supported, only blocks.N.hook_resid_pre and blocks.N.hook_resid_post")),
    }
}

/// From the keys that PatchSAE and SAELens share. If `centred`, the encoder reads its input less `b_dec`.
fn affine(mut tensors: TensorFile, after_block: usize, activation: Activation, centred: bool) -> Result<Autoencoder> {
    let [width, latents] = tensors.shape("W_enc")?;
    let encoder = tensors.take("W_enc", &[width, latents])?.tr().contiguous();
    let decoder =
        Decoder { directions: tensors.take("W_dec", &[latents, width])?, bias: tensors.take("b_dec", &[width])? };
    let bias = tensors.take("b_enc", &[latents])?;
    let threshold = (activation == Activation::JumpRelu).then(|| tensors.take("threshold", &[latents])).transpose()?;
    tensors.finish()?;
    Ok(Autoencoder {
        architecture: Architecture::PatchSae { after_block, activation },
        bias: Some(if centred { bias - encoder.mv(&decoder.bias) } else { bias }),
        encoder,
        threshold,
        decoders: vec![decoder],
        products: Kind::Float,
    })
}
