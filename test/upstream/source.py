"""Gets the suites from Debian's source package of the server."""

import platform
import re
import subprocess
from pathlib import Path

from bench.suite import generated
from harness.installation import pg_config, sandbox


def download(folder: Path) -> None:
    """Uses package lists of its own, so it needs neither root nor a deb-src entry."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    list_mirrors = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {release}"]
    mirror = subprocess.check_output(list_mirrors, text=True).split()[0]
    (folder / "sources.list").write_text(f"deb-src {mirror} {release} main\n")
    (folder / "lists" / "partial").mkdir(parents=True)
    paths = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": ".",
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={folder / path}" for name, path in paths.items())]
    major = re.findall(r"\d+", pg_config("--version"))[0]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "-d", f"postgresql-{major}"], cwd=folder, check=True)
    (archive,) = folder.glob("*.orig.tar.*")
    unpack = ["tar", "-xf", str(archive), "--strip-components=3", "--wildcards"]
    subprocess.run([*unpack, "*/src/test/regress", "*/src/test/isolation"], cwd=folder, check=True)

    # The tests' own C functions, and the contrib modules that they expect beside those.
    headers = pg_config("--includedir-server")
    build = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-I", headers, "-o", "regress.so"]
    subprocess.run([*build, "regress.c"], cwd=folder / "regress", check=True)
    for module in ("autoinc.so", "refint.so"):
        (folder / "regress" / module).symlink_to(Path(pg_config("--pkglibdir")) / module)


def suites() -> Path:
    """A folder with regress/ and isolation/ in it."""
    return generated(sandbox() / "postgresql-tests", download)
