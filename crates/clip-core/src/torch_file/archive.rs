//! The zip file around a checkpoint's pickle and its storages.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};

use zip::{CompressionMethod, ZipArchive};

pub(super) const PICKLE: &str = "data.pkl";

pub(super) struct Archive {
    zip: RefCell<ZipArchive<BufReader<File>>>,
    /// By name below the one top folder, whose own name varies.
    members: HashMap<String, usize>,
    /// The size of the whole file.
    pub bytes: u64,
}

impl Archive {
    pub fn open(file: File) -> Result<Self, String> {
        let foreign = |cause: &dyn std::fmt::Display| {
            format!("this is cut off or is not a checkpoint of PyTorch 1.6 or later ({cause}). Get a fresh copy")
        };
        let bytes = file.metadata().map_err(|cause| cause.to_string())?.len();
        let mut zip = ZipArchive::new(BufReader::new(file)).map_err(|cause| foreign(&cause))?;
        let mut members = HashMap::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(|cause| foreign(&cause))?;
            members.extend(member.name().split_once('/').map(|(_, name)| (name.to_owned(), index)));
        }
        if !members.contains_key(PICKLE) {
            return Err(foreign(&format!("it has no {PICKLE}")));
        }
        let archive = Self { zip: RefCell::new(zip), members, bytes };
        if archive.members.contains_key("byteorder") && archive.read("byteorder", 16)? != b"little" {
            return Err("only little-endian checkpoints are supported".into());
        }
        Ok(archive)
    }

    /// A member of at most `limit` bytes, checked against its checksum.
    pub fn read(&self, name: &str, limit: u64) -> Result<Vec<u8>, String> {
        let damaged = |cause: &dyn std::fmt::Display| format!("its member {name:.60} is damaged ({cause})");
        let index = *self.members.get(name).ok_or_else(|| format!("its member {name:.60} is missing"))?;
        let mut zip = self.zip.borrow_mut();
        // `by_index` panics on a member that is only half marked as encrypted. A needless password is ignored.
        let member = zip.by_index_decrypt(index, b"").map_err(|cause| damaged(&cause))?;
        let mut member = member.map_err(|cause| damaged(&cause))?;
        // PyTorch never compresses, so no member can be larger than the file.
        if member.compression() != CompressionMethod::Stored {
            return Err(format!("its member {name:.60} is compressed, which PyTorch's never are"));
        }
        let (size, limit) = (member.compressed_size(), limit.min(self.bytes));
        if size > limit {
            return Err(format!("its member {name:.60} claims {size} bytes, and may have at most {limit}"));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        member.read_to_end(&mut bytes).map_err(|cause| damaged(&cause))?;
        Ok(bytes)
    }
}
