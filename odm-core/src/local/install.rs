//! Installs conda-forge's `mongodb` package into the user's cache.

use std::{
    error::Error as StdError,
    fs::{self, File, TryLockError},
    io, iter,
    path::{Path, PathBuf},
    time::Duration,
};

use rattler::{install::Installer, package_cache::PackageCache};
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

use super::{
    Error,
    cache::{Cache, VERSION},
    progress, worker,
};

const CHANNEL: &str = "conda-forge";

/// A stalled download would otherwise hold the lock, and so every other process, for ever.
const STALL_LIMIT: Duration = Duration::from_secs(120);

type Fallible<T> = Result<T, Box<dyn StdError>>;

/// Returns the installed `mongod`. Blocks, so it belongs on a worker thread.
pub(super) fn install() -> Result<PathBuf, Error> {
    install_once().map_err(|error| Error::Install { reason: with_causes(&*error) })
}

fn install_once() -> Fallible<PathBuf> {
    let cache = Cache::of_user().ok_or("this user has no cache directory")?;
    let _lock = lock(&cache.root).map_err(|error| format!("cannot write to {}: {error}", cache.root.display()))?;
    if let Some(program) = cache.mongod() {
        return Ok(program);
    }

    progress::say(format_args!(
        "Installing MongoDB {VERSION} from {CHANNEL} into {} (first use only)",
        cache.root.display()
    ));
    // An install that was killed may have left either half written.
    let downloads = cache.root.join("downloads");
    remove_if_present(&cache.prefix())?;
    remove_if_present(&downloads)?;

    let installed = worker::runtime()?.block_on(create_environment(&cache.prefix(), &downloads));
    // Leftover downloads only waste space.
    let _ = fs::remove_dir_all(&downloads);
    installed?;

    File::create(cache.marker())?;
    let program = cache.mongod().ok_or("the package has no `mongod`")?;
    progress::say(format_args!("Installed MongoDB {VERSION}"));
    Ok(program)
}

/// The operating system releases this lock when its holder dies, so it is never stale.
fn lock(root: &Path) -> io::Result<File> {
    fs::create_dir_all(root)?;
    let file = File::create(root.join("lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress::say("Waiting for another install of MongoDB to finish");
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

async fn create_environment(prefix: &Path, downloads: &Path) -> Fallible<()> {
    let platform = Subdir::current().ok_or("conda has no packages for this platform")?;
    let client = reqwest::Client::builder()
        .user_agent(concat!("odm-core/", env!("CARGO_PKG_VERSION")))
        .read_timeout(STALL_LIMIT)
        .build()?;

    let spinner = progress::spinner("Reading the package index");
    let packages = resolve(&client, platform, downloads).await?;
    drop(spinner);

    let mut installer = Installer::new()
        .with_download_client(client)
        .with_package_cache(PackageCache::new(downloads.join("packages")))
        .with_target_platform(platform)
        .with_execute_link_scripts(false);
    progress::follow(&mut installer, &packages);
    installer.install(prefix, packages).await?;
    Ok(())
}

/// The pinned package and the libraries it needs on this machine.
async fn resolve(client: &reqwest::Client, platform: Subdir, downloads: &Path) -> Fallible<Vec<RepoDataRecord>> {
    let spec = MatchSpec::from_str(&format!("mongodb =={VERSION}"), ParseStrictness::Strict)?;
    let config = ChannelConfig::default_with_root_dir(downloads.to_owned());
    let channel = Channel::from_str(CHANNEL, &config)?;
    let index = Gateway::builder()
        .with_client(client.clone())
        .with_cache_dir(downloads.join("index"))
        .finish()
        .query([channel], [platform, Subdir::NoArch], [spec.clone()])
        .recursive(true)
        .execute()
        .await?;

    let machine = VirtualPackages::detect(&VirtualPackageOverrides::from_env(), None)?;
    let task = SolverTask {
        specs: vec![spec],
        virtual_packages: machine.into_generic_virtual_packages().collect(),
        ..SolverTask::from_iter(&index)
    };
    Ok(Solver.solve(task)?.records)
}

fn remove_if_present(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn with_causes(error: &(dyn StdError + 'static)) -> String {
    let mut messages: Vec<_> =
        iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
