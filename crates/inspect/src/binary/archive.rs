//! The members of static libraries and of zip files such as Python wheels.

use std::io::{self, Read, Write};

use object::read::ReadCache;
use object::read::archive::ArchiveFile;
use zip::ZipArchive;

use super::bytes::{Bytes, Cursor};
use crate::limits::Allowance;

/// A member up to this size is unpacked in memory, and a larger one into a temporary file.
const IN_MEMORY: u64 = 4 << 20;

/// The members of an `ar` archive. Damage to its structure ends the list, with an empty name.
pub(super) fn ar_members(bytes: &Bytes) -> Vec<(String, Result<Bytes, String>)> {
    let cache = ReadCache::new(bytes.cursor());
    let mut members = vec![];
    let mut reached = 0;
    let mut list = || -> object::Result<()> {
        for member in ArchiveFile::parse(&cache)?.members() {
            let member = member?;
            let name = String::from_utf8_lossy(member.name()).into_owned();
            let (offset, size) = member.file_range();
            reached = offset.saturating_add(size);
            let content = match bytes.path().and_then(|path| path.parent()) {
                Some(folder) if member.is_thin() => Bytes::of_path(&folder.join(&name)).map_err(|e| e.to_string()),
                _ if member.is_thin() => {
                    Err("a thin archive only names its members, and this one is not at hand".into())
                }
                _ => bytes.part(offset, size).ok_or_else(|| {
                    format!("it is cut short: it should end at byte {reached}, and the archive has {}", bytes.len())
                }),
            };
            let cut = content.is_err() && !member.is_thin();
            members.push((name, content));
            if cut {
                break;
            }
        }
        Ok(())
    };
    if let Err(error) = list() {
        members.push((String::new(), Err(format!("the archive is corrupt or cut after byte {reached} ({error})"))));
    }
    members
}

#[derive(Clone)]
pub(super) struct Zip(ZipArchive<Cursor>);

impl Zip {
    pub fn open(bytes: &Bytes) -> Result<Zip, String> {
        ZipArchive::new(bytes.cursor()).map(Zip).map_err(|error| {
            format!(
                "the zip file is corrupt or cut: no directory was found before its end at byte {} ({error})",
                bytes.len()
            )
        })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn name(&mut self, index: usize) -> String {
        let name = self.0.by_index_raw(index).map(|file| String::from_utf8_lossy(file.name_raw()).into_owned());
        name.unwrap_or_else(|_| format!("member {index}"))
    }

    /// Unpacks a member if `wanted` accepts its first bytes.
    pub fn member(
        &mut self,
        index: usize,
        wanted: fn(&[u8]) -> bool,
        allowance: &Allowance,
    ) -> io::Result<Option<Bytes>> {
        let mut file = self.0.by_index(index)?;
        let size = file.size();
        let mut head = vec![];
        file.by_ref().take(64).read_to_end(&mut head)?;
        if !wanted(&head) {
            return Ok(None);
        }
        allowance.take(size).map_err(io::Error::other)?;
        // One byte more than was declared lets the reader reach the end, where it tests the checksum.
        let mut whole = head.as_slice().chain(file).take(size + 1);
        let bytes = if size <= IN_MEMORY {
            let mut memory = Vec::with_capacity(size as usize);
            whole.read_to_end(&mut memory)?;
            Bytes::of_memory(memory)
        } else {
            let mut temporary = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
            io::copy(&mut whole, &mut temporary)?;
            temporary.flush()?;
            Bytes::of_temporary(temporary.into_inner()?)?
        };
        if bytes.len() != size {
            return Err(io::Error::other(format!("it does not unpack to the {size} bytes that it declares")));
        }
        Ok(Some(bytes))
    }
}
