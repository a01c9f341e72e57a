//! An encrypted branch: a signed manifest, and the parcels that it names.
//!
//! A parcel is a list of the paths that changed and a git pack of the objects that they newly need.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::branch::{Branch, HEADER, Header, Manifest};
use super::key::SyncKey;
use super::listing::{Item, Listing};
use super::quarantine::Quarantine;
use crate::archive::{
    ObjectSpool, Oid, Repo, StagedObjects, TreeEntry, compress, decompress, to_pretty_json,
};
use crate::util::progress::Progress;

const MANIFEST: &str = "manifest.age";
const PARCELS: &str = "parcels";
/// A parcel ends with the session that takes it past this. It is what one damaged file can cost.
const PARCEL_BYTES: u64 = 8 << 20;
/// Hosts warn of files over 50 MB, and refuse those over 100.
const PART_BYTES: u64 = 32 << 20;
/// How many small parcels gather before they are joined.
const MAX_SMALL: usize = 32;

/// Its files are named by their hashes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    list: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pack: Vec<String>,
    bytes: u64,
}

fn name_of(sealed: &[u8]) -> String {
    blake3::hash(sealed).to_hex()[..32].to_owned()
}

fn file(repo: &Repo, root: Oid, name: &str) -> Result<Vec<u8>> {
    let file = repo
        .read_tree(repo.read_tree(root)?.get(PARCELS))?
        .get(&format!("{name}.age"));
    let sealed = repo.read(file.with_context(|| format!("{PARCELS}/{name}.age is missing"))?)?;
    ensure!(
        name_of(&sealed) == name,
        "{PARCELS}/{name}.age has been tampered with"
    );
    Ok(sealed)
}

impl Parcel {
    pub fn check(&self, repo: &Repo, root: Oid) -> Result<()> {
        self.pack
            .iter()
            .try_for_each(|name| file(repo, root, name).map(drop))
    }

    /// The pack, a part at a time.
    pub fn parts<'a>(
        &'a self,
        repo: &'a Repo,
        root: Oid,
        key: &'a SyncKey,
    ) -> impl Iterator<Item = Result<Vec<u8>>> + 'a {
        self.pack
            .iter()
            .map(move |name| key.decrypt(&file(repo, root, name)?))
    }
}

pub fn read(repo: &Repo, root: Oid, key: &SyncKey) -> Result<Branch> {
    let open = || {
        let sealed = repo.read(
            repo.read_tree(root)?
                .get(MANIFEST)
                .context("it is missing")?,
        )?;
        let signed = decompress(&key.decrypt(&sealed)?)?;
        let (signature, text) = signed.split_at_checked(65).context("it is cut short")?;
        ensure!(
            blake3::Hash::from_hex(&signature[..64])? == key.sign(text),
            "its signature is wrong"
        );
        Ok(serde_json::from_slice::<Manifest>(text)?)
    };
    let manifest = open().with_context(|| format!("{MANIFEST} has been tampered with"))?;
    let mut branch = Branch::default();
    for parcel in &manifest.parcels {
        let list = || {
            Ok(serde_json::from_slice(&decompress(
                &key.decrypt(&file(repo, root, &parcel.list)?)?,
            )?)?)
        };
        let list: Listing = list().unwrap_or_else(|error: anyhow::Error| {
            branch.problems.push(format!("{error:#}"));
            Listing::new()
        });
        branch.listing.extend(list.clone());
        branch.lists.push(list);
    }
    Ok(Branch { manifest, ..branch })
}

/// How many parcels stay as they are. Once small ones pile up, they join those of like size.
pub fn parcels_to_keep(manifest: &Manifest) -> usize {
    let (mut joined, mut kept) = (0, manifest.parcels.len());
    for parcel in manifest.parcels.iter().rev() {
        if parcel.bytes > (2 * joined).clamp(256 << 10, PARCEL_BYTES / 2) {
            break;
        }
        (joined, kept) = (joined + parcel.bytes, kept - 1);
    }
    if manifest.parcels.len() - kept >= MAX_SMALL {
        kept
    } else {
        manifest.parcels.len()
    }
}

/// Whether earlier commits and stranded small parcels cost more than sending all again would.
pub fn is_wasteful(manifest: &Manifest) -> bool {
    let needed: u64 = manifest.parcels.iter().map(|parcel| parcel.bytes).sum();
    manifest.waste > needed.max(16 << 20)
        || manifest.parcels.len() as u64 > 128 + needed / (2 << 20)
}

pub struct Writer<'a, 's> {
    pub key: &'a SyncKey,
    pub from: &'a Quarantine<'a>,
    pub spool: &'s ObjectSpool,
    pub objects: &'a mut StagedObjects<'s>,
    pub changes: Vec<(String, Option<TreeEntry>)>,
    pub progress: &'a dyn Progress,
}

impl<'s> Writer<'_, 's> {
    /// The tree of the branch's next commit. `kept` lists the parcels that stay.
    pub fn write(
        mut self,
        repo: &Repo,
        onto: Option<Oid>,
        kept: &[Listing],
        (manifest, new): (&mut Manifest, &Listing),
    ) -> Result<Oid> {
        for parcel in manifest
            .parcels
            .split_off(kept.len())
            .into_iter()
            .filter(|_| onto.is_some())
        {
            manifest.waste += parcel.bytes;
            let names = parcel.pack.into_iter().chain([parcel.list]);
            self.changes
                .extend(names.map(|name| (format!("{PARCELS}/{name}.age"), None)));
        }
        let old: std::collections::HashMap<_, _> = kept.iter().flatten().collect();
        let changed: Vec<_> = new
            .iter()
            .filter(|(path, item)| old.get(path) != Some(item))
            .collect();
        self.progress.start("Sealing", changed.len() as u64);
        let (mut list, mut pack) = (Listing::new(), self.spool.new_staging());
        for (at, &(path, item)) in changed.iter().enumerate() {
            if let Item::Tree(tree) = item {
                self.from.copy(
                    path,
                    *tree,
                    old.get(path).and_then(|item| item.tree()),
                    &mut pack,
                )?;
            }
            list.insert(path.clone(), item.clone());
            if pack.size_in_bytes() >= PARCEL_BYTES || at + 1 == changed.len() {
                let pack = std::mem::replace(&mut pack, self.spool.new_staging());
                manifest
                    .parcels
                    .push(self.seal(&std::mem::take(&mut list), pack)?);
            }
            self.progress.advance(1);
        }

        let text = serde_json::to_string(manifest)?;
        let sealed = self.key.encrypt(&compress(
            format!("{}\n{text}", self.key.sign(text.as_bytes())).as_bytes(),
        )?)?;
        self.put(MANIFEST.to_owned(), &sealed)?;
        self.put(
            HEADER.to_owned(),
            to_pretty_json(&Header::for_key(Some(self.key)))?.as_bytes(),
        )?;
        let changes = self
            .changes
            .iter()
            .map(|(path, entry)| (path.as_str(), *entry))
            .collect();
        repo.edit_tree(onto, changes, self.objects)
    }

    fn seal(&mut self, list: &Listing, objects: StagedObjects) -> Result<Parcel> {
        let (mut pack, bytes) = (Vec::new(), objects.size_in_bytes());
        let folder = tempfile::tempdir_in(self.from.path())?;
        if let Some(path) = objects.write_missing_as_pack(&Repo::open_or_create(folder.path())?)? {
            let (mut file, mut part) = (File::open(path)?, Vec::new());
            while (&mut file).take(PART_BYTES).read_to_end(&mut part)? > 0 {
                pack.push(self.put_sealed(&std::mem::take(&mut part))?);
            }
        }
        Ok(Parcel {
            list: self.put_sealed(&compress(&serde_json::to_vec(list)?)?)?,
            pack,
            bytes,
        })
    }

    fn put_sealed(&mut self, plain: &[u8]) -> Result<String> {
        let sealed = self.key.encrypt(plain)?;
        let name = name_of(&sealed);
        self.put(format!("{PARCELS}/{name}.age"), &sealed)?;
        Ok(name)
    }

    fn put(&mut self, path: String, bytes: &[u8]) -> Result<()> {
        self.changes
            .push((path, Some(TreeEntry::File(self.objects.add_file(bytes)?))));
        Ok(())
    }
}
