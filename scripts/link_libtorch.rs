//! Build script of every package that links libtorch: records where it lives, so that programs start with nothing
//! exported. Link arguments do not pass from a dependency to its users, so each package has to say it.

fn main() {
    println!("cargo::rerun-if-env-changed=DEP_TCH_LIBTORCH_LIB");
    let folder = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys must be a direct dependency");
    // Reruns when `make setup` points the link at a newer install, such as the CUDA one.
    println!("cargo::rerun-if-changed={folder}");
    // The real path, not the checkout's link to it, so that a binary outlives the checkout.
    let folder = std::fs::canonicalize(folder).expect("libtorch is missing: run `make setup`");
    // An installed binary has its own copy beside it, and looks there first.
    println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN/../lib/clipcue:{}", folder.display());
}
