//! Writes output files and report directories.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bench_report::Report;
use bench_suite::runner::contains_journal;

use crate::error::ensure;
use crate::{Error, Result};

/// As in Linux.
const MAX_LINK_DEPTH: usize = 40;

/// Writes `contents` to `path`.
///
/// A regular file is replaced atomically and keeps its permissions. A symbolic link is followed and
/// stays a link. A FIFO, a device, or a file with several hard links is written in place.
///
/// # Errors
/// [`Error::Io`]. A file that is replaced atomically is then unchanged.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let Some(target) = find_replaceable_target(path)? else { return fs::write(path, contents) };
        let mut builder = tempfile::Builder::new();
        let temporary = builder
            .prefix(".trimtab-")
            .make_in(parent_directory(&target), |path| File::create_new(path))?;
        let (file, temporary_path) = temporary.into_parts();
        replace_file(&target, file, &temporary_path, contents.as_ref())
    };
    write().map_err(Error::from_io("write", path))
}

/// Checks, without changing it, that [`write_file`] could create or replace `path`.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let check = || match find_replaceable_target(path)? {
        Some(target) => tempfile::tempfile_in(parent_directory(&target)).map(drop),
        None if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        None => Ok(()),
    };
    check().map_err(Error::from_io("write", path))
}

/// The file that `path` leads to, if a rename can replace it without breaking a link.
fn find_replaceable_target(path: &Path) -> io::Result<Option<PathBuf>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return follow_links(path).map(Some);
        }
        metadata => metadata?,
    };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&metadata) != 1 {
        return Ok(None);
    }
    metadata.is_file().then(|| follow_links(path)).transpose()
}

/// Follows symbolic links to a path that is not one, and that need not exist.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..MAX_LINK_DEPTH {
        if !target.is_symlink() {
            return Ok(target);
        }
        target = parent_directory(&target).join(fs::read_link(&target)?);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Writes `contents` to the temporary `file`, syncs it, and renames it to `target`.
pub(crate) fn replace_file(
    target: &Path,
    mut file: File,
    temporary_path: &Path,
    contents: &[u8],
) -> io::Result<()> {
    if let Ok(metadata) = fs::metadata(target) {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may keep another user's ownership.
            let _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
        }
        file.set_permissions(metadata.permissions())?;
    }
    file.write_all(contents)?;
    file.sync_all()?;
    drop(file);
    fs::rename(temporary_path, target)
}

pub(crate) fn parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Checks that writing to one of `paths` cannot destroy another.
///
/// # Errors
/// [`Error::DuplicatePath`] if two of them lead to the same regular file, existing or not.
pub fn check_distinct_paths<'a>(paths: impl IntoIterator<Item = Option<&'a Path>>) -> Result<()> {
    let resolve = |path: &Path| {
        let target = follow_links(path).ok()?;
        Some(parent_directory(&target).canonicalize().ok()?.join(target.file_name()?))
    };
    let is_same_file = |first: &Path, second: &Path| match fs::metadata(first) {
        Ok(metadata) => {
            metadata.is_file()
                && second.is_file()
                && same_file::is_same_file(first, second).unwrap_or(false)
        }
        Err(_) => resolve(first).is_some_and(|first| Some(first) == resolve(second)),
    };
    let paths: Vec<_> = paths.into_iter().flatten().collect();
    for (index, &path) in paths.iter().enumerate() {
        if paths[..index].iter().any(|earlier| is_same_file(earlier, path)) {
            return Err(Error::DuplicatePath { path: path.to_owned() });
        }
    }
    Ok(())
}

/// Checks that a job may write its report in `directory`. The runner compares a journal there with
/// the job's own, if the job `has_journal`.
///
/// # Errors
/// If a report or a journal is there that cannot be shown to be this job's.
pub fn check_report_directory(directory: &Path, has_journal: bool) -> Result<()> {
    let has_report = Report::FILE_NAMES.iter().any(|name| directory.join(name).exists());
    ensure!(
        if contains_journal(directory) { has_journal } else { !has_report },
        "{} contains another job's results; choose another output directory, or remove this one",
        directory.display()
    );
    Ok(())
}

/// Writes the files of `report` in `directory`, and returns the path of its HTML page.
///
/// # Errors
/// If a file cannot be rendered or written.
pub fn write_report(report: &Report, directory: &Path) -> Result<PathBuf> {
    for (name, contents) in report.render_files()? {
        let path = directory.join(name);
        let parent = parent_directory(&path);
        fs::create_dir_all(parent).map_err(Error::from_io("create the directory", parent))?;
        write_file(&path, contents)?;
    }
    Ok(directory.join(Report::FILE_NAMES[0]))
}
