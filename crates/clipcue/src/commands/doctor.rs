use std::fs;

use anyhow::{Result, ensure};
use clip_core::{Clip, Runtime, Silent, select_device, tch, write_atomically};

use crate::options::{BackboneOptions, Output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clipcue doctor\n  clipcue doctor --device cuda --backbone vit-b32")]
pub struct Arguments {
    #[command(flatten)]
    backbone: BackboneOptions,
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        let mut failures = 0;
        let mut report = |check: &str, outcome: Result<String>| {
            let (ok, detail) = outcome.map_or_else(|error| (false, format!("{error:#}")), |detail| (true, detail));
            failures += usize::from(!ok);
            output.text(&format!("{} {check:9} {detail}", if ok { "ok    " } else { "FAILED" }))?;
            output.json(&serde_json::json!({"check": check, "ok": ok, "detail": detail}))
        };
        report("libtorch", Ok(format!("{}, {} threads", libtorch(), tch::get_num_threads())))?;
        let runtime = match self.backbone.runtime() {
            Ok(runtime) => report("device", Ok(device(&runtime))).map(|()| runtime)?,
            Err(error) => report("device", Err(error))
                .map(|()| Runtime { precision: self.backbone.device.precision, ..Runtime::default() })?,
        };
        report("cache", cache(&runtime))?;
        report("backbone", backbone(&self.backbone.backbone, runtime))?;
        ensure!(failures == 0, "{failures} of the checks failed");
        Ok(())
    }
}

/// The file that this process has loaded, where the system tells.
fn libtorch() -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let line = maps.lines().find(|line| line.contains("libtorch_cpu"));
    line.and_then(|line| line.get(line.find('/')?..)).unwrap_or("loaded").to_owned()
}

fn device(runtime: &Runtime) -> String {
    let name = runtime.device_name();
    match select_device("cuda", &Silent) {
        Err(why_not) => format!("{name}, kernel {:?}. No GPU: {why_not}", runtime.kernel),
        Ok(_) => format!("{name}; {} GPUs", tch::Cuda::device_count()),
    }
}

fn cache(runtime: &Runtime) -> Result<String> {
    let remedy = "Everything works without it, but more slowly. Set CLIPCUE_CACHE to a folder that you can write to";
    let folder = runtime.cache.folder().ok_or_else(|| anyhow::anyhow!("there is no home folder. {remedy}"))?;
    let trial = folder.join(format!("trial-{}", std::process::id()));
    write_atomically(&trial, b"trial").map_err(|error| anyhow::anyhow!("{error}. {remedy}"))?;
    fs::remove_file(trial)?;
    let bytes: u64 =
        fs::read_dir(&folder)?.flatten().filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum();
    Ok(format!("{}, {} MB", folder.display(), bytes.div_ceil(1_000_000)))
}

/// Loads it, downloading it if need be, and runs both towers.
fn backbone(name: &str, runtime: Runtime) -> Result<String> {
    let clip = Clip::load(name, runtime)?;
    let size = clip.preprocessing().size;
    let image = clip.images(&[datasets::RgbImage::new(size, size)]).frozen_features();
    let product = image.matmul(&clip.encode_texts(&["a photo"])?.tr()).double_value(&[0, 0]);
    ensure!(product.is_finite(), "{name} gives features that are not finite. Use --precision fp32");
    Ok(format!("{} ({:.12}) loads and runs in {}", clip.name(), clip.digest(), clip.runtime().precision))
}
