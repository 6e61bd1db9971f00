//! The fixtures are PyTorch's own output, from scripts/make_checkpoints.py.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use clip_core::{Result, Rng, TorchFile};
use tch::Tensor;
use zip::write::FileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

thread_local!(static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) });

struct Watchful;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The fixture with another pickle under a valid checksum, which would otherwise catch every change.
fn repacked(name: &str, change: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    let mut old = ZipArchive::new(fs::File::open(fixture(name)).unwrap()).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let (mut member, mut bytes) = (old.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        if member.name().ends_with("data.pkl") {
            change(&mut bytes);
        }
        new.start_file(member.name(), FileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        new.write_all(&bytes).unwrap();
    }
    new.finish().unwrap().into_inner()
}

/// The root tensor, or else whichever of the state dict's can be read. Every error must name the file.
fn read(bytes: &[u8]) -> Result<Vec<Tensor>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let tensors = TorchFile::open(file.path()).and_then(|file| match file.root().get("state_dict") {
        Some(state) => Ok(state.entries().filter_map(|(_, value)| value.tensor().ok()).collect()),
        None => Ok(vec![file.root().tensor()?]),
    });
    tensors.inspect_err(|error| assert!(error.to_string().starts_with(file.path().to_str().unwrap()), "{error}"))
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, part: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(part), "{message}");
}

#[test]
fn views_and_number_formats_give_pytorchs_values() {
    let grid = Tensor::arange(24, tch::kind::FLOAT_CPU).view([4, 6]);
    assert!(TorchFile::open(&fixture("bare.pt")).unwrap().root().tensor().unwrap().equal(&grid));
    for name in ["dassl.pth.tar", "protocol-4.pt"] {
        let file = TorchFile::open(&fixture(name)).unwrap();
        let mut state = file.root().get("state_dict").unwrap().tensors(|name| name != "grid").unwrap();
        for (name, expected) in [
            ("window", Tensor::from_slice2(&[[8f32, 10.], [14., 16.]])),
            ("transposed", grid.tr()),
            ("repeated", grid.get(1).repeat([2, 1])),
            ("scalar", Tensor::from(15f32)),
            ("half", grid.get(3)),
            ("bfloat", grid.select(1, 1)),
            ("parameter", Tensor::from_slice(&[1f32, -2.5])),
        ] {
            assert!(state.take(name, &expected.size()).unwrap().equal(&expected), "{name}");
        }
        state.finish().unwrap();
        let number = |index| file.root().get("numbers").unwrap().item(index).unwrap();
        assert_eq!([0, 1, 2, 3].map(|index| number(index).integer().unwrap()), [-1, 300, 1 << 40, -(1 << 40)]);
        assert_eq!(number(4).float(), Some(0.25));
    }
}

#[test]
fn foreign_objects_are_inert_data() {
    let file = TorchFile::open(&fixture("dassl.pth.tar")).unwrap();
    let get = |key| file.root().get(key).unwrap();
    assert_eq!(get("scheduler").get("successor").unwrap().get("T_max").unwrap().integer(), Some(10));
    assert!(get("cycle").item(0).unwrap().item(0).is_some());
    assert_refused(get("command").tensor(), "not a dense tensor");
    assert!(!Path::new("unpickled").exists());
    assert_refused(get("huge").tensor(), "claims more values");
    assert_refused(get("mask").tensor(), "BoolStorage is not supported");
}

#[test]
fn false_claims_are_refused() {
    let with_pickle = |pickle: Vec<u8>| read(&repacked("bare.pt", |old| old.clone_from(&pickle)));
    assert_refused(with_pickle(vec![b'('; 5000]), "nested too deeply");
    assert_refused(with_pickle([b"N".as_slice(), &vec![0x94; 2_000_000]].concat()), "operations");
    assert_refused(with_pickle(b"X\xff\xff\xff\xffshort".to_vec()), "cut off");
    assert_refused(with_pickle(b"h\x07.".to_vec()), "never stored");
    // Half a million tuples, each inside the next, must not overflow the stack.
    assert_refused(with_pickle([b"N".as_slice(), &vec![0x85; 500_000], b"."].concat()), "not a dense tensor");
    // The offset, and then the shape.
    let shifted = repacked("bare.pt", |pickle| {
        let place = pickle.windows(6).position(|bytes| bytes == b"K\x00K\x04K\x06").unwrap();
        pickle[place + 1] = 1;
    });
    assert_refused(read(&shifted), "offset 1 overrun its 24 values");
    let mut damaged = fs::read(fixture("bare.pt")).unwrap();
    let place = damaged.windows(4).position(|bytes| bytes == 23f32.to_le_bytes()).unwrap();
    damaged[place] = 1;
    assert_refused(read(&damaged), "data/0 is damaged");
    assert_refused(read(b"<html>"), "not a checkpoint");
}

#[test]
fn damaged_files_cause_no_panic_and_no_large_allocation() {
    let whole = fs::read(fixture("dassl.pth.tar")).unwrap();
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..250 {
        let mutate = |bytes: &mut Vec<u8>| {
            let mut rng = Rng::new("mutation", &[seed]);
            for _ in 0..=rng.below(3) {
                let place = rng.below(bytes.len());
                bytes[place] = [0, 0xff, rng.below(256) as u8][rng.below(3)];
            }
        };
        let cut = |bytes: &mut Vec<u8>| bytes.truncate(Rng::new("cut", &[seed]).below(bytes.len()));
        let (mut mutated, mut truncated) = (whole.clone(), whole.clone());
        mutate(&mut mutated);
        cut(&mut truncated);
        let pickles =
            [repacked("dassl.pth.tar", mutate), repacked("protocol-4.pt", mutate), repacked("bare.pt", mutate)];
        let cut_pickle = repacked("dassl.pth.tar", cut);
        LARGEST_ALLOCATION.set(0);
        assert!(read(&truncated).is_err() && read(&cut_pickle).is_err(), "seed {seed}");
        for bytes in pickles.iter().chain([&mutated]) {
            match read(bytes) {
                Ok(tensors) => {
                    assert!(tensors.iter().all(|tensor| tensor.numel() <= bytes.len()), "seed {seed}");
                    accepted += 1;
                }
                Err(_) => refused += 1,
            }
        }
        assert!(LARGEST_ALLOCATION.get() < 2 << 20, "seed {seed}: {} bytes", LARGEST_ALLOCATION.get());
    }
    assert!(refused > 100 && accepted > 100, "{refused} refused, {accepted} accepted");
}
