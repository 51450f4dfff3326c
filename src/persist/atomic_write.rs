//! Writes a file atomically, with otherwise the same effect as `std::fs::write`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

/// Writes `bytes` to a temporary file and renames it to `path`, so that a crash leaves either the old
/// content or the new.
///
/// A rename cannot stand in for a write to a device, a pipe, a mount point or a file with hard links, or
/// when the process may write the file but not recreate it with the same owner. Those are written in place.
pub(super) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Opening without truncation fails exactly when an ordinary write would, as on a read-only file.
    let mut old_file = match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return replace_file(path, None, bytes),
        result => result?,
    };
    let metadata = old_file.metadata()?;
    if !metadata.is_file() {
        return old_file.write_all(bytes);
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&metadata) != 1 {
        return fs::write(path, bytes);
    }
    match replace_file(path, Some(old_file), bytes) {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => {
            fs::write(path, bytes)
        }
        result => result,
    }
}

/// Replaces the file that `path` resolves to by a new one that has the attributes of `old_file`.
fn replace_file(path: &Path, old_file: Option<File>, bytes: &[u8]) -> io::Result<()> {
    let target = follow_symlinks(path)?;
    let temporary_path = write_temporary_file(target.parent().unwrap_or(&target), |mut file| {
        old_file.iter().try_for_each(|old_file| copy_attributes(old_file, file))?;
        file.write_all(bytes)?;
        file.sync_all()
    })?;
    drop(old_file);
    temporary_path.persist(target).map_err(|error| error.error)
}

/// Returns the absolute path at the end of a chain of symbolic links. Unlike `fs::canonicalize`, it accepts
/// a dangling link. The caller has opened `path`, which rejects a cycle.
fn follow_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut target = std::path::absolute(path)?;
    while target.is_symlink() {
        target = target.with_file_name("").join(fs::read_link(&target)?);
    }
    Ok(target)
}

/// Creates a temporary file in `directory` and fills it with `write_content`.
fn write_temporary_file(
    directory: &Path,
    write_content: impl Fn(&File) -> io::Result<()>,
) -> io::Result<TempPath> {
    // An O_TMPFILE has no name until it is complete, so a killed process leaves no partial file. Some
    // file systems do not support it.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};
        use std::os::fd::AsRawFd;

        if let Ok(descriptor) =
            open(directory, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666.into())
        {
            let (source, file) =
                (format!("/proc/self/fd/{}", descriptor.as_raw_fd()), File::from(descriptor));
            write_content(&file)?;
            let link_file = |path: &Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
            if let Ok(link) = Builder::new().make_in(directory, link_file) {
                return Ok(link.into_temp_path());
            }
        }
    }
    let file = Builder::new().make_in(directory, |path| File::create_new(path))?;
    write_content(file.as_file()).map(|()| file.into_temp_path())
}

/// Copies the owner, group, permissions and, on Linux, the extended attributes, which include ACLs.
fn copy_attributes(source: &File, destination: &File) -> io::Result<()> {
    let metadata = source.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};

        let (owner, new_metadata) = ((metadata.uid(), metadata.gid()), destination.metadata()?);
        if owner != (new_metadata.uid(), new_metadata.gid()) {
            fchown(destination, Some(owner.0), Some(owner.1)).map_err(|_| ErrorKind::PermissionDenied)?;
        }
    }
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

        /// The kernel's limit on the list of names, and on each value.
        const MAX_XATTR_BYTES: usize = 1 << 16;
        let (mut names, mut value) = (vec![0_u8; MAX_XATTR_BYTES], vec![0_u8; MAX_XATTR_BYTES]);
        let names_length = flistxattr(source, &mut names[..]).unwrap_or(0);
        for name in names[..names_length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let value_length = fgetxattr(source, name, &mut value[..])?;
            fsetxattr(destination, name, &value[..value_length], XattrFlags::empty())?;
        }
    }
    destination.set_permissions(metadata.permissions())
}
